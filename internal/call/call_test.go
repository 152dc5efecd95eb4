package call

import (
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool/internal/httperr"
	"github.com/silkpool/silkpool/internal/task"
)

var (
	errFirst  = errors.New("the first ending")
	errMine   = errors.New("my own cause")
	errCancel = errors.New("lost interest")
)

// seat records what a call does with its Holder.
type seat struct {
	endings        []Ending
	reports, leaks int
	onRelease      func()
	onReport       func()
}

func (s *seat) Release(e Ending) bool {
	if s.endings = append(s.endings, e); s.onRelease != nil {
		s.onRelease()
	}
	return e.Why == ""
}

func (s *seat) Report() {
	if s.reports++; s.onReport != nil {
		s.onReport()
	}
}

func (s *seat) ReportLeak(bool) { s.leaks++ }

type countedBody struct {
	io.Reader
	closes  atomic.Int64
	onClose func()
}

func (b *countedBody) Close() error {
	if b.closes.Add(1); b.onClose != nil {
		b.onClose()
	}
	return nil
}

// fixture is a call with every means of ending it.
type fixture struct {
	Call
	seat          seat
	body          countedBody
	cancelContext context.CancelCauseFunc
	cancelChannel chan struct{}
	opening       context.Context
}

func begin(t *testing.T, reach state) *fixture {
	f := &fixture{cancelChannel: make(chan struct{})}
	f.body.Reader = strings.NewReader("")
	var ctx context.Context
	ctx, f.cancelContext = context.WithCancelCause(t.Context())
	//lint:ignore SA1019 it is one of the ways to end
	f.Begin((&http.Request{Body: &f.body, Cancel: f.cancelChannel}).WithContext(ctx))
	t.Cleanup(func() { f.End(Ending{}) })
	f.opening, _ = f.Opening()
	for _, step := range []func(){
		func() { f.Hold(&f.seat) },
		func() { f.Send() },
		f.Head,
		func() { f.End(Ending{Why: "first", Cause: errFirst}) },
	}[:reach] {
		step()
	}
	if f.state != reach {
		t.Fatalf("reached state %d, want %d", f.state, reach)
	}
	return f
}

func TestEveryStateAgainstEveryWayToEnd(t *testing.T) {
	states := map[state]string{preparing: "preparing", holding: "holding", sent: "sent", headed: "headed", ended: "ended"}
	type result struct {
		why   Reason
		cause error
	}
	spared := &result{}
	for _, way := range []struct {
		name   string
		end    func(*fixture)
		want   result
		except map[state]*result
	}{
		{name: "complete", end: func(f *fixture) { f.End(Ending{}) }},
		{name: "complete, but unfit", end: func(f *fixture) { f.End(Ending{Why: "unfit"}) }, want: result{why: "unfit"}},
		{name: "failure", end: func(f *fixture) { f.End(Ending{Why: Failed, Cause: errMine}) }, want: result{Failed, errMine}},
		{name: "Abort", end: func(f *fixture) { f.Abort("aborted", errMine) }, want: result{"aborted", errMine}},
		{name: "AbortUnlessHeaded", end: func(f *fixture) { f.AbortUnlessHeaded(Failed, errMine) }, want: result{Failed, errMine},
			except: map[state]*result{headed: spared}},
		// Before Hold, the context ends the opening by itself.
		{name: "context", end: func(f *fixture) { f.cancelContext(errCancel) }, want: result{Canceled, errCancel},
			except: map[state]*result{preparing: spared}},
		{name: "Request.Cancel", end: func(f *fixture) { close(f.cancelChannel) }, want: result{Canceled, httperr.ErrCanceled},
			except: map[state]*result{preparing: {Canceled, httperr.ErrCanceledConnecting}}},
		{name: "head timeout", end: func(f *fixture) { f.AwaitHead(time.Second, httperr.ErrHeaderTimeout) }, want: result{Timeout, httperr.ErrHeaderTimeout},
			except: map[state]*result{preparing: spared, holding: spared, headed: spared}},
		{name: "alarm", end: func(f *fixture) { f.Arm(StallAlarm, time.Second, func() { f.Abort(Timeout, errMine) }) }, want: result{Timeout, errMine}},
		{name: "Leave without a response", end: func(f *fixture) { f.Leave(false) }, want: result{Failed, errLeft}},
		{name: "Leave with one", end: func(f *fixture) { f.Leave(true) },
			except: map[state]*result{preparing: spared, holding: spared, sent: spared, headed: spared}},
		{name: "Reclaim", end: func(f *fixture) {
			if f.holder != nil { // only a response can be dropped
				f.Reclaim()
			}
		}, want: result{Leaked, httperr.ErrReadOnClosedBody}, except: map[state]*result{preparing: spared}},
	} {
		for from, name := range states {
			t.Run(name+"/"+way.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := begin(t, from)
					way.end(f)
					time.Sleep(time.Minute)
					synctest.Wait()

					want := &way.want
					if from == ended {
						want = &result{"first", errFirst}
					} else if other := way.except[from]; other != nil {
						want = other
					}
					if want == spared {
						if f.state != from || len(f.seat.endings) > 0 {
							t.Errorf("state %d after %+v, want the call untouched", f.state, f.seat.endings)
						}
						return
					}
					if f.state != ended || f.Cause() != want.cause || f.opening.Err() == nil {
						t.Errorf("state %d, cause %v, opening %v; want it ended by %v", f.state, f.Cause(), f.opening.Err(), want.cause)
					}
					if f.Hold(new(seat)) || f.Drop("late") || f.End(Ending{}) {
						t.Error("an ended call acted again")
					}
					wantReleases := min(int(from), 1)
					if got := f.seat.endings; len(got) != wantReleases || f.seat.reports != wantReleases ||
						wantReleases == 1 && got[0] != (Ending{Why: want.why, Cause: want.cause, Abrupt: want.cause != nil}) {
						t.Errorf("released with %+v and reported %d times, want %+v", got, f.seat.reports, *want)
					}
					if f.alarms != [alarmKinds]*time.Timer{} {
						t.Error("an alarm outlived the call")
					}
				})
			})
		}
	}
}

func TestLaterEndingsWaitForTheSlotButNotForTheReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := begin(t, headed), time.Now()
		f.seat.onRelease = func() { time.Sleep(time.Second) }
		f.seat.onReport = func() { f.End(Ending{}); time.Sleep(time.Hour) }
		first := task.Go(func() error { f.Abort(Timeout, errFirst); return nil })
		synctest.Wait()
		if f.End(Ending{}); time.Since(began) != time.Second {
			t.Errorf("the second ending returned after %v", time.Since(began))
		}
		<-first.Done()
	})
}

func TestTheContextInterruptsAReleaseThatBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := begin(t, headed), time.Now()
		f.seat.onRelease = func() { <-f.Interrupted() }
		time.AfterFunc(time.Second, func() { f.cancelContext(nil) })
		if f.End(Ending{Why: "unfit"}); time.Since(began) != time.Second {
			t.Errorf("End returned after %v", time.Since(began))
		}
	})
}

func TestAFaultInTheHolderStillEndsTheCallAndClosesTheBody(t *testing.T) {
	for _, fault := range []func(){func() { panic("fault") }, runtime.Goexit} {
		for _, inRelease := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				f := begin(t, sent)
				if f.seat.onReport = fault; inRelease {
					f.seat.onRelease = fault
				}
				leaving := task.Go(func() error { f.Leave(false); return nil })
				<-leaving.Done()
				f.End(Ending{}) // would block for ever
				if leaving.Err() == nil || f.body.closes.Load() != 1 {
					t.Errorf("Leave gave %v, with the body closed %d times", leaving.Err(), f.body.closes.Load())
				}
			})
		}
	}
}

func TestAContextThatHasEndedForbidsReuseBeforeItsWatcherRuns(t *testing.T) {
	var c Call
	var s seat
	ctx, cancel := context.WithCancel(t.Context())
	c.Begin(new(http.Request).WithContext(neverDone{ctx}))
	c.Hold(&s)
	if cancel(); c.End(Ending{}) || s.endings[0].Why != Canceled {
		t.Errorf("released with %+v", s.endings)
	}
}

type neverDone struct{ context.Context }

func (neverDone) Done() <-chan struct{} { return nil }

func TestDoomKeepsItsCauseAndSilencesTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := begin(t, sent)
		f.AwaitHead(time.Second, httperr.ErrHeaderTimeout)
		f.Doom(errFirst)
		time.Sleep(time.Minute)
		if f.Abort("aborted", errMine); f.Explain(nil) != errFirst || f.seat.endings[0].Why != "aborted" {
			t.Errorf("explained as %v, after %+v", f.Explain(nil), f.seat.endings)
		}
	})
}

func TestOnlyACallThatNoOtherGoroutineKnowsIsPrivate(t *testing.T) {
	for name, c := range map[string]struct {
		before  func(*fixture)
		private bool
	}{
		"untouched":                {func(*fixture) {}, true},
		"an alarm that never rang": {func(f *fixture) { f.Arm(StallAlarm, time.Hour, nil) }, true},
		"a brief wait":             {func(*fixture) { time.Sleep(time.Millisecond) }, true},
		"Request.Cancel watched":   {func(*fixture) { time.Sleep(time.Second) }, false},
		"an upload":                {func(f *fixture) { <-f.Upload(f.body.Close).Done() }, false},
		"an Abort":                 {func(f *fixture) { f.Abort(Timeout, errMine) }, false},
		"a Close that blocks":      {func(f *fixture) { f.body.onClose = func() { time.Sleep(time.Second) } }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := begin(t, sent)
			if c.before(f); f.Leave(false) != c.private {
				t.Errorf("after %s, private is %v", name, !c.private)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestLeaveWaitsBrieflyForTheUploadAndForTheBodysClose(t *testing.T) {
	const brief = time.Millisecond
	for name, c := range map[string]struct {
		upload, closing time.Duration
		closedByLeave   bool
		most            time.Duration
	}{
		"a Read about to return": {upload: brief, most: brief},
		"a Read that blocks":     {upload: time.Hour, closedByLeave: true, most: 5 * time.Millisecond},
		"a slow Close":           {closing: brief, closedByLeave: true, most: brief},
		"a Close that blocks":    {closing: time.Hour, closedByLeave: true, most: 5 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, began := begin(t, sent), time.Now()
			f.body.onClose = func() { time.Sleep(c.closing) }
			if c.upload > 0 {
				f.Upload(func() error { time.Sleep(c.upload); return nil })
			}
			f.Leave(false)
			if took := time.Since(began); took < brief || took > c.most || (f.body.closes.Load() == 1) != c.closedByLeave {
				t.Errorf("%s: left after %v, with %d closes", name, took, f.body.closes.Load())
			}
			time.Sleep(2 * time.Hour)
		})
	}
}

func TestAnUploadThatOutlivesRoundTripIsCutWhenTheCallEnds(t *testing.T) {
	for _, endsFirst := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			f, unblocked := begin(t, headed), make(chan struct{})
			f.body.onClose = func() { close(unblocked) }
			upload := f.Upload(func() error { <-unblocked; return nil })
			if endsFirst {
				f.End(Ending{Why: "unfit"})
			}
			f.Leave(true)
			f.End(Ending{Why: "unfit"})
			if <-upload.Done(); !f.seat.endings[0].Abrupt {
				t.Error("a goodbye could have met a stuck write")
			}
		})
	}
}
