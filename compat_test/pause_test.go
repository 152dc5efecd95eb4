package compat_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// pause leaves the connection idle until a brief timeout has passed. A longer
// sleep changes no result.
func pause(*session) { time.Sleep(2 * brief) }

func TestReuseAfterAPauseIsTheSame(t *testing.T) {
	post, upload := once("POST", inMemory("abc")), once("POST", stream("ab", "c"))
	secureGet := once("GET", nil, https)
	const bothAnswered = gotOK + "…" + gotOK + "…"

	// The client has the margin to notice what the server does to an idle connection.
	whileIdle := func(name string, disturb func(*peer)) scenario {
		return scenario{name: name, racy: true, rerun: true, shows: bothAnswered + notReused,
			serve: onFirstConn(func(p *peer) {
				answerAndClose(wiretest.OK)(p)
				p.awaitClient()
				disturb(p)
			}),
			act: inTurn(post, (*session).signalServer, func(s *session) { time.Sleep(s.margin) }, post),
		}
	}
	reset := whileIdle("reset by the server", (*peer).reset)
	reset.needs = tcp
	idleTimeout := func(t *http.Transport) { t.IdleConnTimeout = brief }

	compareOn(t, len(links), []scenario{
		{name: "GET", act: inTurn(plainGet, pause, plainGet, pause, plainGet), shows: bothAnswered + gotOK + "…" + reused},
		{name: "POST", act: inTurn(post, pause, post), shows: bothAnswered + reused},
		{name: "streamed POST", act: inTurn(upload, pause, upload), shows: bothAnswered + reused},
		{name: "TLS on top", plain: true, serve: overTLS(nil), act: inTurn(secureGet, pause, secureGet), shows: bothAnswered + reused},
		{name: "after a streamed response", serve: answerInParts(halfOfTen, "56789"), act: inTurn(readInTwoParts, pause, plainGet), shows: `body "0123456789"…` + gotOK + "…" + reused},
		{name: "after a late cancel", act: inTurn(interruptAfterEOF(byContext(nil)), pause, plainGet), shows: bothAnswered + gotOK + "…" + reused},
		{name: "a cancel on the reused connection", serve: onFirstConn(stallSecond("")), act: inTurn(plainGet, pause, interruptOnSignal(byContext(nil), "GET", nil), plainGet),
			shows: gotOK + "…[==Canceled]…" + gotOK + "…" + notReused},
		{name: "beyond IdleConnTimeout", tune: idleTimeout, act: inTurn(plainGet, pause, plainGet), shows: bothAnswered + notReused},
		whileIdle("closed by the server", func(p *peer) { p.Close() }),
		whileIdle("a 408 from the server", func(p *peer) {
			p.Send(sized("HTTP/1.1 408 Timeout\r\n", ""))
			p.AwaitClose()
		}),
		reset,
	})
}

func readInTwoParts(s *session) {
	resp := s.open(s.request("GET", nil))
	s.signalServer()
	s.finish(resp)
}
