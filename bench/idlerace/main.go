//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/silkpool/silkpool/internal/test/slowwire"
)

const roundTrip = 20 * time.Millisecond

// plan is the size of a run.
type plan struct {
	plain bool

	idleLimit   time.Duration
	idleCallers int // of each kind
	timedPOSTs  int // by each kind

	reloads       int
	reloadGap     time.Duration
	reloadCallers int // of each kind
}

func main() {
	log.SetFlags(0)
	p := plan{idleLimit: time.Second, reloads: 10, reloadGap: time.Second, reloadCallers: 20}
	flag.BoolVar(&p.plain, "plain", false, "use HTTP without TLS")
	flag.IntVar(&p.timedPOSTs, "posts", 1000, "POSTs timed at the idle limit, for each server and client")
	flag.IntVar(&p.idleCallers, "callers", 10, "callers that share those POSTs, each with its own Transport")
	flag.Parse()
	if p.idleCallers < 1 || p.timedPOSTs < p.idleCallers {
		log.Fatal("-callers must be from 1 to -posts")
	}
	wire, err := slowwire.Enter()
	if err != nil {
		log.Fatal(err)
	}
	if _, err := p.run(wire, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run measures, prints the report, and gives its verdict.
func (p plan) run(wire *slowwire.Wire, out io.Writer) ([]row, error) {
	// Debian keeps servers off an ordinary user's PATH.
	os.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+"/usr/sbin")

	// Callers at the idle limit mostly sleep, so all servers can take them at once.
	idle, errs := make([][]tally, len(servers)), make([]error, len(servers))
	var running sync.WaitGroup
	for i, server := range servers {
		running.Go(func() { idle[i], errs[i] = p.trial(wire, server, p.idleLimit, p.atIdleLimit) })
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	var rows []row
	for i, server := range servers {
		reload, err := p.trial(wire, server, time.Minute, p.acrossReloads)
		if err != nil {
			return nil, err
		}
		for j, client := range clients {
			rows = append(rows, row{server.name, client, idle[i][j], reload[j]})
		}
	}
	p.report(out, rows)
	return rows, verdict(rows)
}

// workload drives a site, and returns the callers of each of clients.
type workload func(*site) ([][]*caller, error)

// trial starts a server, runs work on it, and checks each client's records
// against the server's log.
func (p plan) trial(wire *slowwire.Wire, server server, idleLimit time.Duration, work workload) (tallies []tally, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", server.name, err)
		}
	}()
	link := wire.NewLink(roundTrip)
	defer link.Close()
	dir, err := os.MkdirTemp("", "idlerace")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	site, err := server.open(options{dir: dir, addr: link.ListenAddr, plain: p.plain, idleLimit: idleLimit}, link.DialAddr)
	if err != nil {
		return nil, err
	}
	callers, workErr := work(site)
	site.stop() // so that the log is complete
	text, err := os.ReadFile(site.logFile)
	if err := errors.Join(workErr, err); err != nil {
		return nil, err
	}
	logged := parseLog(string(text))
	for _, ofOneClient := range callers {
		tallies = append(tallies, count(ofOneClient, logged))
	}
	return tallies, nil
}
