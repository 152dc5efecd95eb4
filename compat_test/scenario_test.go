package compat_test

import (
	"flag"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// scenario is one conversation, to be run through each transport. In its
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

	// needs leaves out the links that lack it.
	needs feature
	// racy leaves out what depends on how far a write had got: the trace, and
	// the bytes after each connection's first head.
	racy bool
	// plain leaves out the links that use an https URL. The scenario is about
	// plain HTTP, or sets up TLS itself.
	plain bool
	// rerun is for a result that needs a goroutine to run in time, which a busy
	// machine can prevent. Both sides get more runs, with a growing session.margin.
	rerun bool
	// earlyResponse marks a response that comes while the request is unread.
	earlyResponse bool
}

type transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// side makes the transport under test from the settings of an http.Transport.
type side func(*http.Transport) transport

func viaNetHTTP(t *http.Transport) transport  { return t }
func viaSilkpool(t *http.Transport) transport { return silkpool.New(silkpool.ConfigFrom(t)) }

var selfCheck = flag.Bool("self-check", false, "run net/http against itself, to test the scenarios and links")

func compare(t *testing.T, scenarios []scenario) { compareOn(t, linksPerScenario, scenarios) }

// compareOn runs each scenario on at most maxLinks of the links that suit it.
func compareOn(t *testing.T, maxLinks int, scenarios []scenario) {
	t.Parallel()
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			t.Parallel()
			fit := slices.DeleteFunc(slices.Clone(links), func(l *link) bool { return !l.suits(sc) })
			if len(fit) == 0 {
				t.Skip("in this build, no link has what the scenario needs")
			}
			// The name picks the first link, so that a sample covers them all.
			first := int(crc32.ChecksumIEEE([]byte(t.Name())) % uint32(len(fit)))
			for i := range min(maxLinks, len(fit)) {
				l := fit[(first+i)%len(fit)]
				t.Run(l.name, func(t *testing.T) { sc.check(t, l) })
			}
		})
	}
}

const (
	// maxRuns allows for net/http's own races. silkpool gets one run, unless that
	// may have missed a timer.
	maxRuns = 12

	// session.margin doubles with each run, from the first of these to the second.
	firstMargin, lastMargin = 100 * time.Millisecond, 800 * time.Millisecond

	// uploadWait is how long both transports wait for the goroutine that sends a
	// request body, before they give up its connection.
	uploadWait = 50 * time.Millisecond
)

func (sc scenario) check(t *testing.T, l *link) {
	if sc.earlyResponse {
		wiretest.SkipIfResetDiscardsData(t)
	}
	if l.hung.Load() {
		t.Fatal("not run, because an earlier scenario hung on this link")
	}
	underTest := viaSilkpool
	if *selfCheck {
		underTest = viaNetHTTP
		if sc.silkpool != "" {
			t.Skip("the two sides are meant to differ")
		}
	}
	var ours transcript
	var fault string
	runOurs := true
	for run := range maxRuns {
		margin := min(firstMargin<<run, lastMargin)
		if runOurs {
			var slowUpload bool
			ours, slowUpload = sc.run(t, l, underTest, margin)
			runOurs = sc.rerun || slowUpload || *selfCheck
		}
		theirs, _ := sc.run(t, l, viaNetHTTP, margin)
		fault = sc.judge(theirs, ours)
		if fault == "" {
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
		_, rest, found = strings.Cut(rest, part)
		if !found {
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
