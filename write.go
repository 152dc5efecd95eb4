package silkpool

import (
	"io"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
)

const (
	// maxInlineBytes fits in the smallest socket buffer.
	maxInlineBytes = 4 << 10
	// replyGrace is how long a response may take to show after a write has
	// failed. A server that refuses an upload often says why, then hangs up.
	replyGrace = 200 * time.Millisecond
	// stallStride is the most that one write carries under Config.StallTimeout,
	// so that a slow but moving upload is not taken for a stalled one.
	stallStride = 32 << 10
)

// writeState belongs to whichever goroutine writes the request.
type writeState struct {
	bytes int64
	err   error
	stall *time.Timer
}

// transmit is the point of no return: past its checks, the request is maybe sent.
func (x *exchange) transmit(unchecked bool) error {
	c, inline := x.slot.Resource, x.cannotBlock()
	fused := inline && unchecked && c.Askable() && x.t.cfg.StallTimeout == 0
	if unchecked && !fused && !c.Quiet() {
		return x.dropStale()
	}
	if err := x.interruption(); err != nil {
		return err
	}
	if fused {
		return x.checkAndWrite()
	}
	x.wrote = true
	if inline {
		_, err := x.Write(x.encoded)
		x.afterWrite(err)
	} else {
		x.startUpload()
	}
	return nil
}

// cannotBlock reports whether the request can be written without the server's
// help. Any other write could deadlock with an early response. Of a wrapper
// nothing is known, but servers do not answer before the end of a head.
func (x *exchange) cannotBlock() bool {
	return !x.out.Streams() && len(x.encoded) <= maxInlineBytes && (x.slot.Resource.Buffered() || x.req.ContentLength == 0)
}

// checkAndWrite is the usual way out: check, write and wait in one step.
func (x *exchange) checkAndWrite() error {
	x.awaitHead(x.t.cfg.ResponseHeaderTimeout, httperr.ErrHeaderTimeout)
	quiet, n, err := x.slot.Resource.WriteIfQuiet(x.encoded)
	if !quiet {
		return x.dropStale()
	}
	x.wrote = true
	if x.noteWrite(int64(n), err); err != nil {
		x.afterWrite(err)
	}
	return nil
}

// afterWrite acts on the end of the request, which err says was not reached.
func (x *exchange) afterWrite(err error) {
	switch {
	case err == nil:
		x.awaitHead(x.t.cfg.ResponseHeaderTimeout, httperr.ErrHeaderTimeout)
	case x.writes.err == nil:
		x.abort(reasonError, err) // the body is at fault
	default:
		x.writeFailed(err)
	}
}

// writeFailed lets a response that is on its way outrank the write's error.
func (x *exchange) writeFailed(err error) {
	hangup := httperr.IsHangup(err)
	switch {
	case hangup && x.slot.Reused:
		err = reusedConnClosedError{err}
	case x.writes.bytes > 0:
		err = httperr.Broken(err)
	}
	x.awaitHead(replyGrace, err)
	x.mu.Lock()
	defer x.mu.Unlock()
	// After a hangup the response ends by itself. Otherwise it may be waiting for us.
	if x.gotHead && !hangup {
		x.finishLocked(reasonError, err)
	}
}

// Write is the destination of x.out: the connection, under Config.StallTimeout.
func (x *exchange) Write(p []byte) (n int, err error) {
	c := x.slot.Resource
	if x.t.cfg.StallTimeout == 0 {
		n, err = c.Write(p)
	} else {
		for n < len(p) && err == nil {
			timer := x.armStall(&x.writes.stall, errWriteStalled)
			var wrote int
			wrote, err = c.Write(p[n:min(n+stallStride, len(p))])
			timer.Stop()
			n += wrote
		}
	}
	x.noteWrite(int64(n), err)
	return n, err
}

func (x *exchange) noteWrite(n int64, err error) {
	x.writes.bytes += n
	x.writes.err = err
}

// fileWriter passes a file to the connection's ReadFrom, which can use sendfile.
type fileWriter struct {
	*exchange
	conn io.ReaderFrom
}

func (w fileWriter) ReadFrom(file io.Reader) (n int64, err error) {
	if w.t.cfg.StallTimeout > 0 {
		return io.Copy(w.exchange, file) // one sendfile would hide all progress
	}
	n, err = w.conn.ReadFrom(file)
	w.noteWrite(n, err)
	return n, err
}
