//go:build linux

package idlerace_test

import (
	"io"
	"testing"
)

// readers are servers that read the request, and leave as little sign of it as they can.
var readers = map[string]server{
	"reads all, closes":             {then: []step{readAll, hangUp}},
	"reads all, resets":             {then: []step{readAll, reset}},
	"reads the start, closes":       {crossing: []step{loseAcks}, then: []step{readStart, hangUp}},
	"reads the start, resets":       {crossing: []step{loseAcks}, then: []step{readStart, reset}},
	"reads, half-closes, resets":    {crossing: []step{loseAcks}, then: []step{readStart, halfClose, reset}},
	"reads, notifies, resets":       {crossing: []step{loseAcks}, then: []step{readStart, notifyClose, reset}},
	"reads, closes, loses its FIN":  {crossing: []step{loseAllButResets}, then: []step{readStart, halfClose, reset}},
	"half-closes, reads on":         {crossing: []step{halfClose}, closes: true, then: []step{readAll, awaitClose}},
	"half-closes, reads in silence": {crossing: []step{halfClose, loseAcks}, closes: true, then: []step{readStart, stayOpen}},
	"half-closes, acks, resets":     {crossing: []step{watchAcks, halfClose}, closes: true, then: []step{readStart, awaitAck, reset}},
	"one stray byte, reads, resets": {crossing: []step{sendRaw("H"), loseAcks}, then: []step{readStart, reset}},
}

func TestAServerThatReadIsNeverCleared(t *testing.T) {
	t.Parallel()
	for name, server := range readers {
		parallel(t, name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, in setting) {
				if o := expectMaybe(t, scenario{setting: in, server: server}); !o.saw || o.err == nil {
					t.Errorf("%v; want a failure after the server read", o)
				}
			})
		})
	}
}

// A reset's error goes to whichever call meets it first. If that is a write, the
// read that follows gives EOF, as after a clean close.
func TestAResetThatAWriteTakesIsNoCleanClose(t *testing.T) {
	t.Parallel()
	endless := body{"endless", func() io.Reader { return &trickle{pieces: -1} }}
	servers := map[string]server{
		"resets":              {crossing: []step{loseAcks}, then: []step{readStart, reset}},
		"urgent byte, resets": {crossing: []step{sendUrgentByte, loseAcks}, then: []step{readStart, reset}},
	}
	for name, server := range servers {
		for _, p := range protocols {
			for _, b := range []body{large, endless} {
				parallel(t, name+","+p.name+","+b.name, func(t *testing.T) {
					for range 20 { // the scheduler picks the call
						expectMaybe(t, scenario{setting: setting{p, b, true}, server: server, roundTrip: roundTrip / 10})
					}
				})
			}
		}
	}
}

func TestAServerThatAskedForTheBodyIsNeverCleared(t *testing.T) {
	t.Parallel()
	asks := server{crossing: []step{loseAcks}, then: []step{readStart, send("HTTP/1.1 100 Continue\r\n\r\n"), hangUp}}
	inEverySetting(t, func(t *testing.T, in setting) {
		expectMaybe(t, scenario{setting: in, server: asks, request: expectContinue})
	})
}

// These servers never read the request, but each leaves out a part of the proof.
func TestPartOfTheProofIsNotEnough(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]server{
		"a reset without a close": {crossing: []step{reset}, closes: true},
		"a close without a reset": {crossing: []step{loseResets, hangUp}, closes: true},
		"a byte of a response":    {crossing: []step{send("H"), hangUp}, closes: true},
		"an interim response":     {crossing: []step{send("HTTP/1.1 103 Early Hints\r\n\r\n"), hangUp}, closes: true},
		"a whole response":        {crossing: []step{send("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"), hangUp}, closes: true},
	} {
		parallel(t, name, func(t *testing.T) {
			inEveryProtocol(t, func(t *testing.T, in setting) { expectMaybe(t, scenario{setting: in, server: server}) })
		})
	}
}
