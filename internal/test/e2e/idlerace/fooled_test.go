//go:build linux

package idlerace_test

import "testing"

// The documentation names the ways to fool the proof. These tests keep it exact.

func expectFooled(t *testing.T, sc scenario) {
	t.Helper()
	eventually(t, "Unprocessed for a request that the server read", func() bool {
		o := sc.run(t)
		return o.unprocessed && o.saw
	})
}

func TestFooledByAServerThatHalfClosesReadsAndResetsBeforeItAcknowledges(t *testing.T) {
	t.Parallel()
	inEveryProtocol(t, func(t *testing.T, in setting) {
		expectFooled(t, scenario{setting: in, server: server{
			crossing: []step{halfClose, loseAcks}, closes: true, then: []step{readAll, reset},
		}})
	})
}

// The server's kernel does the resetting here, when more of the body arrives.
func TestFooledByAServerThatHalfClosesReadsAndClosesBeforeItAcknowledges(t *testing.T) {
	t.Parallel()
	expectFooled(t, scenario{setting: setting{plain, streamed, true}, server: server{
		crossing: []step{halfClose, loseAcks}, closes: true, then: []step{readStart, hangUp},
	}})
}

func TestFooledByHAProxyThatResetsSoonAfterAHalfClose(t *testing.T) {
	t.Parallel()
	expectFooled(t, scenario{
		setting:   setting{plain, small, true},
		server:    server{crossing: []step{halfClose, loseAcks}, closes: true, then: []step{readAll, awaitClose}},
		relay:     haproxy("option nolinger\ntimeout client-fin 20ms"),
		roundTrip: roundTrip / 2,
	})
}

func TestFooledByAServerThatReadsAndThenRefusesTheCertificate(t *testing.T) {
	t.Parallel()
	expectFooled(t, scenario{
		setting:   setting{tls13, small, false},
		serverTLS: askForCertificate,
		server:    server{then: []step{readAll, sendAlert(t, alertBadCertificate)}},
	})
}
