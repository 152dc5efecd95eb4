package compat_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/silkpool/silkpool"
)

// scenario is one conversation, to be held through each transport. In its
// patterns, "…" stands for any text.
type scenario struct {
	name  string
	tune  func(*http.Transport) // silkpool gets the same through ConfigFrom
	serve func(*peer)           // by default, answers every request with "ok"
	act   func(*session)        // by default, two GETs, which shows reuse

	// shows must match the transcript, so that two wrongs cannot pass for a match.
	shows string
	// A deliberate difference sets these instead. Each matches its own side only.
	netHTTP, silkpool string

	// racy leaves out what depends on how far a write had got: the trace, and
	// the bytes after each connection's first head.
	racy bool
	// plain keeps the harness from adding TLS.
	plain bool
	// rerun gives silkpool as many runs as net/http, where the race is in http.Client.
	rerun bool
}

// link is a kind of connection. Each takes its own path through silkpool.
type link struct {
	name                    string
	secure, traced, wrapped bool
}

var links = []link{
	{name: "tcp"},
	{name: "tcp traced", traced: true},
	{name: "tls", secure: true},
	{name: "tls traced", secure: true, traced: true},
	{name: "wrapped", wrapped: true},
}

type transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// side makes the transport under test from the settings of an http.Transport.
type side func(*http.Transport) transport

func viaNetHTTP(t *http.Transport) transport  { return t }
func viaSilkpool(t *http.Transport) transport { return silkpool.New(silkpool.ConfigFrom(t)) }

func compare(t *testing.T, scenarios []scenario) {
	t.Parallel()
	for i, sc := range scenarios {
		fit := slices.DeleteFunc(slices.Clone(links), func(l link) bool { return sc.racy && l.traced || sc.plain && l.secure })
		for j := range min(linksPerScenario, len(fit)) {
			l := fit[(i+j)%len(fit)]
			t.Run(sc.name+"/"+l.name, func(t *testing.T) { sc.check(t, l) })
		}
	}
}

// oracleRuns allows for net/http's own races. silkpool gets one run, but for rerun.
const oracleRuns = 4

func (sc scenario) check(t *testing.T, l link) {
	var ours transcript
	var fault string
	for run := range oracleRuns {
		if run == 0 || sc.rerun {
			ours = sc.run(t, l, viaSilkpool)
		}
		if fault = sc.judge(sc.run(t, l, viaNetHTTP), ours); fault == "" {
			return
		}
	}
	t.Error(fault)
}

func (sc scenario) judge(theirs, ours transcript) (fault string) {
	diff := cmp.Diff(theirs, ours)
	switch {
	case sc.silkpool != "":
		if !ours.matches(sc.silkpool) || theirs.matches(sc.silkpool) || !theirs.matches(sc.netHTTP) || ours.matches(sc.netHTTP) {
			return "want only net/http to show " + sc.netHTTP + "\nand only silkpool " + sc.silkpool +
				"\nnet/http:\n" + theirs.text() + "\nsilkpool:\n" + ours.text()
		}
	case diff != "":
		return "transcripts differ (-net/http +silkpool):\n" + diff
	case sc.shows == "" || !ours.matches(sc.shows):
		return "want both to show " + sc.shows + "\ngot:\n" + ours.text()
	}
	return ""
}

// transcript is all that a program and its server can see of a scenario.
type transcript []string

func (tr transcript) text() string { return strings.Join(tr, "\n") + "\n" }

func (tr transcript) matches(pattern string) (found bool) {
	rest := tr.text()
	for part := range strings.SplitSeq(pattern, "…") {
		if _, rest, found = strings.Cut(rest, part); !found {
			break
		}
	}
	return found
}

// The pieces that most patterns are made of.
const (
	gotOK     = `body "ok": no error`
	reused    = "connections: 1\n"
	notReused = "connections: 2\n"
	noDial    = "connections: 0\n"
	broken    = "net/http: HTTP/1.x transport connection broken: "
)
