//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"
)

// serverLog counts a log's lines by their text, which for a request is its path.
type serverLog map[string]int

func parseLog(text string) serverLog {
	logged := serverLog{}
	for line := range strings.Lines(text) {
		logged[strings.TrimSpace(line)]++
	}
	return logged
}

// tally is what became of one client's requests.
type tally struct {
	// Of the measured POSTs:
	sent, failed, proved                   int
	sentAfterLearning, failedAfterLearning int // by a Transport that had learned an idle limit

	// Of all attempts:
	dials           int
	provedButLogged int
	duplicates      int
	unlogged        int // answered, yet missing from the log
}

func count(callers []*caller, logged serverLog) (t tally) {
	received := map[int]int{}
	for _, c := range callers {
		t.dials += int(c.dials.Load())
		for _, a := range c.attempts {
			lines := logged[a.path()]
			received[a.order] += lines
			t.provedButLogged += oneIf(a.proved && lines > 0)
			t.unlogged += oneIf(!a.failed && lines == 0)
			if a.measured {
				t.sent++
				t.failed += oneIf(a.failed)
				t.proved += oneIf(a.proved)
				t.sentAfterLearning += oneIf(a.learned)
				t.failedAfterLearning += oneIf(a.learned && a.failed)
			}
		}
	}
	for _, times := range received {
		t.duplicates += oneIf(times > 1)
	}
	return t
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// row is one client against one server.
type row struct {
	server              string
	client              client
	idle, reload, abort tally
}

func (r row) provedButLogged() int {
	return r.idle.provedButLogged + r.reload.provedButLogged + r.abort.provedButLogged
}

// checkLogs fails a run with a false proof, or with a log too poor to show one.
func checkLogs(rows []row) (err error) {
	for _, r := range rows {
		if n := r.provedButLogged(); n > 0 {
			err = errors.Join(err, fmt.Errorf("%s logged %d requests that were proved unprocessed", r.server, n))
		}
		if n := r.idle.unlogged + r.reload.unlogged + r.abort.unlogged; n > 0 {
			err = errors.Join(err, fmt.Errorf("%s answered %d requests that its log lacks", r.server, n))
		}
	}
	return err
}
