package conns

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"

	"github.com/silkpool/silkpool/internal/observe"
)

const (
	// ownFrames are left out of a stack, which then begins at the Transport's own roundTrip.
	ownFrames = 4
	maxFrames = 32 // as in a pprof profile
)

// inflight is the profile of the calls that hold a slot, in all Transports with TrackCallers.
var inflight = sync.OnceValue(func() *pprof.Profile {
	const name = "silkpool.inflight"
	if existing := pprof.Lookup(name); existing != nil {
		return existing // of another major version, say; NewProfile would panic
	}
	return pprof.NewProfile(name)
})

// trail is what would lead to the code that leaked a body. It is nil unless
// Config.Logger or Config.TrackCallers is set.
type trail struct {
	method string
	target url.URL   // its path alone, copied: the caller may reuse the URL
	stack  []uintptr // nil unless it is in the profile
}

func (s *Set) beginTrail(req *http.Request) *trail {
	if s.opts.Logger == nil && !s.opts.TrackCallers {
		return nil
	}
	u := req.URL
	t := &trail{method: cmp.Or(req.Method, http.MethodGet), target: url.URL{Path: u.Path, RawPath: u.RawPath, Opaque: u.Opaque}}
	if s.opts.TrackCallers {
		t.stack = make([]uintptr, maxFrames)
		t.stack = t.stack[:runtime.Callers(ownFrames, t.stack)]
		inflight().Add(t, ownFrames)
	}
	return t
}

// end follows the refund of the slot.
func (t *trail) end() {
	if t != nil && t.stack != nil {
		inflight().Remove(t)
	}
}

// ReportLeak counts, logs and tells of a body that was dropped unclosed.
func (seat *Seat) ReportLeak(counted bool) {
	s, origin := seat.set, seat.To.Key.Origin
	if !counted {
		s.lateLeaks.Add(1)
	}
	// Deferred, so that a panic in an observer does not lose the warning.
	if logger := s.opts.Logger; logger != nil {
		defer logger.LogAttrs(context.WithoutCancel(seat.call.Context), slog.LevelWarn,
			"silkpool: leaked response body: dropped without Close", seat.trail.attrs(origin.String())...)
	}
	for _, o := range s.news.audience() {
		o.Leaked(origin)
	}
}

func (t *trail) attrs(origin string) []slog.Attr {
	attrs := []slog.Attr{slog.String("method", t.method), slog.String("origin", origin), slog.String("path", cmp.Or(observe.PathOf(&t.target), "/"))}
	if t.stack == nil {
		return attrs
	}
	var stack strings.Builder
	for frames, more := runtime.CallersFrames(t.stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Fprintf(&stack, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return append(attrs, slog.String("stack", stack.String()))
}
