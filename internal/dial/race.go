package dial

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/silkpool/silkpool/internal/dial/custody"
	"github.com/silkpool/silkpool/internal/task"
)

// turn is how long an address may be silent before the next is tried (RFC 8305).
const turn = 250 * time.Millisecond

// race gives each address of a name its turn, with at most two in flight. The
// earlier of the two is never given up, so a link slower than a turn still connects.
type race struct {
	waiting []netip.AddrPort
	guard   guard
	connect func(context.Context, netip.AddrPort) (net.Conn, error)

	flying []*attempt       // oldest first
	again  []netip.AddrPort // those that gave way, for when no other waits and a place is free
	tried  []*attempt       // in order, without those that gave way
	denial error            // the first
}

// attempt is the connect to one address.
type attempt struct {
	*task.Task
	addr   netip.AddrPort
	cancel context.CancelFunc

	// These are set once the task has succeeded. Unless keep is called first, the
	// end of the attempt's context closes conn.
	conn net.Conn
	keep func() bool
}

func (r *race) run(ctx context.Context) (net.Conn, error) {
	defer r.abandonAll() // after a win, and if the guard panics
	for ctx.Err() == nil {
		var turnOver <-chan time.Time
		if r.startNext(ctx) {
			turnOver = time.After(turn)
		} else if len(r.flying) == 0 {
			break
		}
		ended := r.await(ctx, turnOver)
		switch {
		case ended == nil:
		case custody.Crashed(ended.Err()):
			return nil, ended.Err()
		case ended.Err() == nil && ended.keep():
			return ended.conn, nil
		}
	}
	// What still flies is ending with ctx. A cancel of ours could overtake that,
	// and turn a timeout into a cancellation.
	r.settleAll()
	return nil, r.failure(ctx)
}

// startNext starts the next address that the guard allows, if there is one.
func (r *race) startNext(ctx context.Context) bool {
	for len(r.waiting) > 0 {
		addr := r.waiting[0]
		// An attempt that has just ended is heard first, as it may have won.
		if slices.ContainsFunc(r.flying, func(a *attempt) bool { return !a.Running() }) {
			return true
		}
		r.waiting = r.waiting[1:]
		if err := r.guard.check(addr); err != nil {
			r.denial = cmp.Or(r.denial, err)
			continue
		}
		if len(r.flying) == 2 {
			r.again = append(r.again, r.flying[1].addr)
			r.flying[1].cancel()
			r.flying[1].settle()
			r.flying, r.tried = r.flying[:1], r.tried[:len(r.tried)-1]
		}
		r.start(ctx, addr)
		return true
	}
	// One that gave way may only have been slow, and the sole address that works.
	if len(r.again) == 0 || len(r.flying) == 2 {
		return false
	}
	r.start(ctx, r.again[0])
	r.again = r.again[1:]
	return true
}

func (r *race) start(ctx context.Context, addr netip.AddrPort) {
	a := &attempt{addr: addr}
	ctx, a.cancel = context.WithCancel(ctx)
	a.Task = task.Go(func() (err error) {
		if a.conn, err = r.connect(ctx, addr); err == nil {
			a.keep = context.AfterFunc(ctx, func() { a.conn.Close() })
		}
		return err
	})
	r.flying, r.tried = append(r.flying, a), append(r.tried, a)
}

// await takes out the first attempt to end. It returns nil if the turn or ctx ends first.
func (r *race) await(ctx context.Context, turnOver <-chan time.Time) *attempt {
	var i int
	select {
	case <-r.flying[0].Done():
	case <-r.flying[len(r.flying)-1].Done():
		i = len(r.flying) - 1
	case <-turnOver:
		return nil
	case <-ctx.Done():
		return nil
	}
	ended := r.flying[i]
	r.flying = slices.Delete(r.flying, i, i+1)
	return ended
}

// settle waits for the socket of an attempt whose context has ended to close,
// unless a hook holds the attempt up.
func (a *attempt) settle() {
	if task.Await(a.Done(), nil, custody.CloseWait) && a.conn != nil {
		a.conn.Close()
	}
}

func (r *race) settleAll() {
	for _, a := range r.flying {
		a.settle()
	}
	r.flying = nil
}

func (r *race) abandonAll() {
	for _, a := range r.tried {
		a.cancel()
	}
	r.settleAll()
}

// failure is the error of the earliest address, as with net.Dialer. A denial
// counts only if no address was allowed.
func (r *race) failure(ctx context.Context) error {
	for _, a := range r.tried {
		if err := a.Err(); err != nil {
			return err
		}
	}
	if ctx.Err() == nil {
		return r.denial
	}
	return &net.OpError{Op: "dial", Net: "tcp", Err: ctx.Err()}
}
