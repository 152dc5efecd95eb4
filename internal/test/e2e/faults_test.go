package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/fakeio"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// The tests of this file have the caller's code panic, exit, block or call back in.

const (
	origin = "http://origin.test"
	// moment is the longest that the caller's code may hold up a deadline or a refusal.
	moment = 20 * time.Millisecond
)

var faultsOfCallers = map[string]func(){
	"panics": func() { panic("fault") },
	"exits":  runtime.Goexit,
	"blocks": func() { time.Sleep(time.Hour) },
}

func hooked(dial dialFunc, before func(method string)) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		before("dial")
		c, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return wiretest.HookedConn{Conn: c, Before: before}, nil
	}
}

func hookedTrace(at func(hook string)) *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn:              func(string) { at("GetConn") },
		GotConn:              func(httptrace.GotConnInfo) { at("GotConn") },
		WroteHeaders:         func() { at("WroteHeaders") },
		WroteRequest:         func(httptrace.WroteRequestInfo) { at("WroteRequest") },
		GotFirstResponseByte: func() { at("GotFirstResponseByte") },
		PutIdleConn:          func(error) { at("PutIdleConn") },
	}
}

// scriptedByPath stalls on /stall, closes on /hangup and after /last, and otherwise says ok.
func scriptedByPath(c *wiretest.Conn) {
	for req := c.Request(); req != nil; req = c.Request() {
		switch req.URL.Path {
		case "/stall":
			c.AwaitClose()
		case "/hangup":
			return
		case "/last":
			c.Send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok")
		default:
			c.Send(wiretest.OK)
		}
	}
}

func TestNoFaultOfTheCallersCodeKeepsASlotPastTheDeadline(t *testing.T) {
	// A place is true if it runs on a goroutine of the Transport. It cannot delay RoundTrip either.
	places := map[string]bool{
		"dial": true, "Read": true, "Write": true, "Close": true, "body.Read": true, "body.Close": true, "WroteRequest": true,
		"GetConn": false, "GotConn": false, "WroteHeaders": false, "GotFirstResponseByte": false, "PutIdleConn": false,
		"Opened": false, "Returned": false, "Closed": false,
	}
	for place, onOurGoroutine := range places {
		for does, fault := range faultsOfCallers {
			for _, path := range []string{"/", "/last", "/stall"} {
				t.Run(fmt.Sprint(place, " ", does, " ", path[1:]), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { testFault(t, place, fault, path, onOurGoroutine) })
				})
			}
		}
	}
}

func testFault(t *testing.T, place string, fault func(), path string, onOurGoroutine bool) {
	var faulted atomic.Bool
	at := func(here string) {
		if here == place && !faulted.Swap(true) {
			fault()
		}
	}
	tr := newTransport(t, silkpool.Config{MaxTotal: 1, DialContext: hooked(pipeTo(scriptedByPath), at)})
	hookTelemetry(t, tr, at)
	ctx, cancel := context.WithTimeout(httptrace.WithClientTrace(t.Context(), hookedTrace(at)), time.Second)
	defer cancel()
	var closes atomic.Int64
	text := strings.NewReader("data")
	req := newRequest(t, ctx, "POST", origin+path, fakeio.ReadCloser(
		fakeio.ReaderFunc(func(p []byte) (int, error) { at("body.Read"); return text.Read(p) }),
		fakeio.CloserFunc(func() error { closes.Add(1); at("body.Close"); return nil }),
	))
	caller := wait.AsyncRecover(func() error { _, err := send(tr, req); return err })

	time.Sleep(time.Second + moment)
	if counts := tr.Counts(); counts.Opening+counts.Leased > 0 || onOurGoroutine && len(caller) == 0 {
		t.Errorf("after the deadline: %+v, and RoundTrip running: %v", counts, len(caller) == 0)
	}
	faulted.Store(true)
	getOK(t, tr, origin)
	time.Sleep(2 * time.Hour)
	if closes.Load() != 1 {
		t.Errorf("the body was closed %d times", closes.Load())
	}
}

func TestPanicOnOneOfOurGoroutinesIsRaisedInTheCaller(t *testing.T) {
	for _, place := range []string{"dial", "Read", "Write", "body.Read"} {
		synctest.Test(t, func(t *testing.T) {
			at := func(here string) {
				if here == place {
					panic(place)
				}
			}
			tr := newTransport(t, silkpool.Config{DialContext: hooked(pipeTo(scriptedByPath), at)})
			defer func() {
				if got := recover(); got != place {
					t.Errorf("recovered %v, want %s", got, place)
				}
			}()
			send(tr, newRequest(t, t.Context(), "GET", origin, fakeio.ReaderFunc(func([]byte) (int, error) { at("body.Read"); return 0, io.EOF })))
		})
	}
}

func TestPanicInADialerThatWasLeftBehindHarmsNobody(t *testing.T) {
	for _, finish := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			tr := newTransport(t, silkpool.Config{FinishOpenings: finish, DialContext: func(context.Context, string, string) (net.Conn, error) {
				time.Sleep(time.Second)
				panic("late")
			}})
			if err := getWithin(t, tr, origin, time.Millisecond); err != context.DeadlineExceeded {
				t.Error(err)
			}
			time.Sleep(2 * time.Second)
			wantCounts(t, tr, 0, 0, 0)
		})
	}
}

func TestUploadThatDiesAfterAnEarlyReplyDoesNotPoolItsConnection(t *testing.T) {
	for does, fault := range map[string]func(){"panics": faultsOfCallers["panics"], "exits": runtime.Goexit} {
		t.Run(does, func(t *testing.T) {
			finish := make(chan struct{})
			server := wiretest.Serve(t, func(c *wiretest.Conn) {
				c.Head()
				c.Send(halfSent)
				<-finish
				c.Send("cd")
				c.AwaitClose()
			})
			tr := newTransport(t, silkpool.Config{})
			replied, bodyClosed := make(chan struct{}), make(chan struct{})
			req := newRequest(t, t.Context(), "POST", server.URL, fakeio.ReadCloser(
				fakeio.ReaderFunc(func([]byte) (int, error) { <-replied; fault(); return 0, nil }),
				fakeio.CloserFunc(func() error { close(bodyClosed); return nil }),
			))
			req.ContentLength = 1000
			resp, err := tr.RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			close(replied)
			wait.Receive(t, bodyClosed)
			close(finish)
			io.ReadAll(resp.Body)
			wantCounts(t, tr, 0, 0, 0)
		})
	}
}

func TestBodyWhoseCloseBlocksDoesNotHoldAnEarlyFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := newTransport(t, silkpool.Config{MaxTotal: 1, DialContext: pipeTo(sendThenHold(halfSent))})
		defer start(t, t.Context(), full, origin).Body.Close()
		for want, tr := range map[error]*silkpool.Transport{silkpool.ErrPoolFull: full, silkpool.ErrInvalidConfig: silkpool.New(silkpool.Config{MaxTotal: -1})} {
			began := time.Now()
			_, err := tr.RoundTrip(newRequest(t, t.Context(), "POST", origin, fakeio.ReadCloser(fakeio.Zeros{}, fakeio.CloserFunc(func() error { time.Sleep(time.Hour); return nil }))))
			if !errors.Is(err, want) || time.Since(began) > moment {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		}
		time.Sleep(2 * time.Hour)
	})
}

// noopCloseConn goes on with a Read or a Write after its Close, as an SSH channel on a silent link does.
type noopCloseConn struct{ net.Conn }

func (noopCloseConn) Close() error { return nil }

func TestDeadlinesHoldOverAConnectionWhoseCloseWakesNothing(t *testing.T) {
	for name, script := range map[string]func(*wiretest.Conn){
		"write": func(*wiretest.Conn) {},
		"head":  func(c *wiretest.Conn) { c.Request() },
		"body":  func(c *wiretest.Conn) { c.Request(); c.Send(halfSent) },
	} {
		for _, scheme := range []string{"http", "https"} {
			synctest.Test(t, func(t *testing.T) {
				dial := pipeTo(func(c *wiretest.Conn) {
					if scheme == "https" {
						beginTLS(c)
					}
					script(c)
					time.Sleep(time.Hour)
				})
				tr := newTransport(t, silkpool.Config{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
					c, err := dial(ctx, network, addr)
					return noopCloseConn{c}, err
				}})
				began := time.Now()
				if err := getWithin(t, tr, scheme+"://origin.test", time.Second); err != context.DeadlineExceeded || time.Since(began) > time.Second+moment {
					t.Errorf("in the %s over %s: %v after %v", name, scheme, err, time.Since(began))
				}
				wantCounts(t, tr, 0, 0, 0)
				time.Sleep(2 * time.Hour)
			})
		}
	}
}

func TestShutdownKeepsItsDeadlineWhateverItsObserversDo(t *testing.T) {
	for does, fault := range faultsOfCallers {
		synctest.Test(t, func(t *testing.T) {
			tr := newTransport(t, silkpool.Config{DialContext: pipeTo(sendThenHold(halfSent))})
			for range 3 {
				defer start(t, t.Context(), tr, origin).Body.Close()
			}
			hookTelemetry(t, tr, func(string) { fault() })
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			began := time.Now()
			if err := tr.Shutdown(ctx); err != context.DeadlineExceeded || time.Since(began) > 1200*time.Millisecond || tr.Counts().Total != 0 {
				t.Errorf("with an observer that %s: %v after %v, leaving %+v", does, err, time.Since(began), tr.Counts())
			}
			time.Sleep(10 * time.Hour)
		})
	}
}

func TestCloseDoesNotWaitForAnObserverThatBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, began := newTransport(t, silkpool.Config{DialContext: pipeTo(scriptedByPath)}), time.Now()
		getOK(t, tr, origin)
		hookTelemetry(t, tr, func(string) { time.Sleep(time.Hour) })
		tr.Close()
		if time.Since(began) > 100*time.Millisecond {
			t.Errorf("Close took %v", time.Since(began))
		}
		time.Sleep(2 * time.Hour)
	})
}

func TestShutdownAwaitsTheCloseOfWhatItAborts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var finished atomic.Bool
		tr := newTransport(t, silkpool.Config{DialContext: hooked(pipeTo(sendThenHold(halfSent)), func(method string) {
			if method == "Close" {
				time.Sleep(time.Millisecond)
				finished.Store(true)
			}
		})})
		defer start(t, t.Context(), tr, origin).Body.Close()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		tr.Shutdown(ended)
		if !finished.Load() || tr.Counts().Total != 0 {
			t.Errorf("Shutdown left %+v", tr.Counts())
		}
	})
}

func TestObserverThatPanicsAtAnUpgradeLosesNoSocket(t *testing.T) {
	hungUp := make(chan struct{})
	server := wiretest.Serve(t, func(c *wiretest.Conn) {
		sendThenHold("HTTP/1.1 101 Switching\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n")(c)
		close(hungUp)
	})
	var dialled net.Conn // kept, or the collector would close it
	tr := newTransport(t, silkpool.Config{DialContext: func(_ context.Context, network, addr string) (_ net.Conn, err error) {
		dialled, err = net.Dial(network, addr)
		return dialled, err
	}})
	hookTelemetry(t, tr, func(method string) {
		if method == "Closed" {
			panic("fault")
		}
	})
	req := newRequest(t, t.Context(), "GET", server.URL, nil)
	askUpgrade(req)
	wait.AsyncRecover(func() error { _, err := tr.RoundTrip(req); return err })
	wait.Receive(t, hungUp)
	runtime.KeepAlive(&dialled)
}

func TestCallbacksMayUseTheTransportAndTheBody(t *testing.T) {
	for _, place := range []string{"Close", "Returned", "Closed", "PutIdleConn"} {
		synctest.Test(t, func(t *testing.T) {
			var tr *silkpool.Transport
			var resp *http.Response
			var ran atomic.Bool
			at := func(here string) {
				if here == place && !ran.Swap(true) {
					resp.Body.Close()
					tr.Stats()
					tr.CloseIdleConnections()
				}
			}
			tr = newTransport(t, silkpool.Config{DialContext: hooked(pipeTo(func(c *wiretest.Conn) {
				c.Request()
				c.Send(halfSent)
				c.Send("cd")
				c.AwaitClose()
			}), at)})
			hookTelemetry(t, tr, at)
			resp = start(t, httptrace.WithClientTrace(t.Context(), hookedTrace(at)), tr, origin)
			tr.CloseIdleConnections() // so that its connection is closed as it returns
			if got, _ := io.ReadAll(resp.Body); string(got) != "abcd" {
				t.Errorf("from %s: body %q", place, got)
			}
			synctest.Wait()
			if !ran.Load() {
				t.Errorf("%s never ran", place)
			}
			wantCounts(t, tr, 0, 0, 0)
		})
	}
}
