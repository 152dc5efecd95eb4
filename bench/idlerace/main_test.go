//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/slowwire"
)

func TestMain(m *testing.M) { slowwire.RunTests(m) }

func TestAShortRunFillsEveryRow(t *testing.T) {
	p := plan{idleLimit: 300 * time.Millisecond, idleCallers: 4, timedPOSTs: 8, reloads: 1, reloadGap: 400 * time.Millisecond, reloadCallers: 2}
	var out strings.Builder
	rows, err := p.run(slowwire.TestWire(t), &out)
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("SILKPOOL_NO_SKIP") == "" {
		t.Skipf("install the program to run this test: %v", err)
	}
	if err != nil || len(rows) != len(servers)*len(clients) {
		t.Fatalf("got %d rows and %v", len(rows), err)
	}
	for _, r := range rows {
		if r.idle.sent != p.timedPOSTs || (r.reload.sent == 0) != r.client.forgets {
			t.Errorf("%+v: the wrong number of POSTs", r)
		}
		if !strings.Contains(out.String(), "| "+r.server+" | "+r.client.name+" | ") {
			t.Errorf("no row for %s and %s in:\n%s", r.server, r.client.name, &out)
		}
	}
}

func TestRecordsAreCheckedAgainstTheLog(t *testing.T) {
	resent := []attempt{{order: 1, number: 1, measured: true, failed: true, proved: true}, {order: 1, number: 2}}
	for name, c := range map[string]struct {
		log   string
		want  tally
		sound bool
	}{
		"a true proof":  {"/pay/1/2\n", tally{sent: 1, failed: 1, proved: 1}, true},
		"a false proof": {"/pay/1/1\n/pay/1/2\n", tally{sent: 1, failed: 1, proved: 1, provedButLogged: 1, duplicates: 1}, false},
		"a replay":      {"/pay/1/2\n/pay/1/2\n", tally{sent: 1, failed: 1, proved: 1, duplicates: 1}, true},
		"an empty log":  {"", tally{sent: 1, failed: 1, proved: 1, unlogged: 1}, false},
	} {
		got := count([]*caller{{attempts: resent}}, parseLog(c.log))
		if err := verdict([]row{{reload: got}}); got != c.want || (err == nil) != c.sound {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, c.want)
		}
	}
}
