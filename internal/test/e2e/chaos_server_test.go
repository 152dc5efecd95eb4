package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// fault is what the server does wrong with one request.
type fault int

const (
	noFault     fault = iota
	resetFirst        // before reading the body
	closeFirst        // instead of answering
	cutReply          // somewhere within it
	stallReply        // somewhere within it, until the client hangs up
	addResponse       // a second response, in the same segment
	addNoise          // later, racing the next request
	closeIdle         // racing the next request
	answerEarly       // and leave the upload unread
	dropPackets       // from before the request is written until it has failed
	numFaults
)

// chaosPlan is all that happens to one request. Client and server each derive it
// from the request's number.
type chaosPlan struct {
	id          int
	origin      int
	fault       fault
	action      callerAction
	upload      int // its size; the server's reply is shaped by the fields below
	streamed    bool
	replySize   int
	chunked     bool
	gzipped     bool
	reconfigure bool    // the caller first calls Reconfigure, in the modes that do
	at          float64 // how far into the reply a fault or an action happens
}

func planFor(id int) chaosPlan {
	r := rand.New(rand.NewPCG(*chaosSeed, uint64(id)))
	size := func() int { return r.IntN([]int{1, 20, 20, 500, 500, 500, 500, 40_000}[r.IntN(8)]) }
	p := chaosPlan{
		id: id, origin: r.IntN(64), upload: size() * r.IntN(2), streamed: r.IntN(4) == 0,
		replySize: size(), chunked: r.IntN(3) == 0, gzipped: r.IntN(100) == 0, at: r.Float64(),
	}
	if r.IntN(12) == 0 {
		p.fault = 1 + fault(r.IntN(int(numFaults-1)))
	}
	if r.IntN(6) == 0 {
		p.action = 1 + callerAction(r.IntN(int(numActions-1)))
	}
	p.reconfigure = r.IntN(100) == 0
	p.streamed = p.streamed || p.action >= callbackPanics
	switch {
	case (p.fault == stallReply || p.fault == dropPackets) && !p.action.interrupts():
		p.action = cancelContext
	case p.fault == addResponse:
		p.replySize %= 500 // so that all of it has arrived before the next checkout
	}
	return p
}

// payload differs for every request, so that it cannot pass for another's.
func (p chaosPlan) payload() string {
	unit := strconv.Itoa(p.id) + ";"
	return strings.Repeat(unit, p.replySize/len(unit)+1)[:p.replySize]
}

func (p chaosPlan) reply() string {
	head, body := fmt.Sprintf("HTTP/1.1 200 OK\r\nId: %d\r\n", p.id), p.payload()
	if p.gzipped {
		head, body = head+"Content-Encoding: gzip\r\n", gzipped(body)
	}
	if p.chunked && body != "" {
		return fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", head, len(body), body)
	}
	return fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
}

// chaosRecords records what became of each request, by its number.
type chaosRecords []chaosRecord

type chaosRecord struct {
	arrivals             atomic.Int32 // at the server
	written              atomic.Bool  // seen only by wrapped plain connections
	notSent, unprocessed bool         // by its Receipt
	dropped              bool         // none of its packets got through before it failed

	config, connConfig, sessionConfig atomic.Int32
}

// flow names a connection by the addresses of its two ends.
type flow struct{ client, server string }

// chaosID reads the number from the start of a request, "POST /00000042".
func chaosID(start []byte) (id int, ok bool) {
	if len(start) < chaosPrefix || !strings.HasPrefix(string(start[:chaosPrefix]), "POST /") {
		return 0, false
	}
	id, err := strconv.Atoi(string(start[len("POST /"):chaosPrefix]))
	return id, err == nil
}

const chaosPrefix = len("POST /00000000")

func (r *chaosRun) serve(c *wiretest.Conn) {
	name := flow{c.RemoteAddr().String(), c.LocalAddr().String()}
	r.serverEnds.Store(name, c.Raw)
	defer r.serverEnds.CompareAndDelete(name, c.Raw)
	for {
		start, _ := c.R.Peek(chaosPrefix)
		id, ok := chaosID(start)
		if !ok {
			return
		}
		r.records[id].arrivals.Add(1)
		if r.reconfigures {
			r.noteConfigs(c, &r.records[id])
		}
		if req := c.Head(); req == nil || !answer(c, planFor(id), req.Body) {
			return
		}
	}
}

// answer responds to one request as p says, and reports whether to wait for another.
func answer(c *wiretest.Conn, p chaosPlan, upload io.Reader) bool {
	reply := p.reply()
	switch p.fault {
	case resetFirst:
		c.Reset()
		return false
	case answerEarly:
		c.Send(reply)
		return false
	}
	if n, err := io.Copy(io.Discard, upload); err != nil || n != int64(p.upload) || p.fault == closeFirst {
		return false
	}
	cut := int(p.at * float64(len(reply)))
	switch p.fault {
	case cutReply:
		c.Send(reply[:cut])
	case stallReply:
		c.Send(reply[:cut])
		c.AwaitClose()
	case addResponse:
		return c.Send(reply + unsolicited)
	case addNoise:
		return c.Send(reply) && c.Send("noise\r\n")
	case closeIdle:
		c.Send(reply)
	default:
		return c.Send(reply[:cut]) && c.Send(reply[cut:])
	}
	return false
}

// silence makes the server's kernel drop what arrives on the connection whose client
// end is c. It returns nil if the server has yet to accept c, or if this process may not.
func (r *chaosRun) silence(c net.Conn) (resume func()) {
	found, _ := r.serverEnds.Load(flow{c.LocalAddr().String(), c.RemoteAddr().String()})
	serverEnd, ok := found.(*net.TCPConn)
	if !ok {
		return nil
	}
	// The server may close its descriptor at any moment. Without a second one, that socket
	// would stay silent, and drop the SYN of a later connection from the same port.
	duplicate, err := serverEnd.File()
	if err != nil {
		return nil
	}
	if err := wiretest.Silence(duplicate); err != nil {
		duplicate.Close()
		return nil
	}
	return func() {
		defer duplicate.Close()
		wiretest.Resume(duplicate)
		serverEnd.CloseWrite() // a client socket that is gone answers with a reset
	}
}
