//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/silkpool/silkpool/internal/test/slowwire"
)

const roundTrip = 20 * time.Millisecond

// plan is the size of a run.
type plan struct {
	servers []server
	plain   bool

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
	flag.IntVar(&p.timedPOSTs, "posts", 1000, "POSTs timed at the idle limit, and with aborts, for each server and client")
	flag.IntVar(&p.idleCallers, "callers", 10, "callers that share those POSTs, each with its own Transport")
	prefix := flag.String("servers", "", "run only the servers whose names begin with this `text`")
	flag.Parse()
	p.servers = slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return !strings.HasPrefix(s.name, *prefix) })
	if len(p.servers) == 0 {
		log.Fatalf("-servers: no server's name begins with %q", *prefix)
	}
	if p.idleCallers < 1 || p.timedPOSTs < p.idleCallers {
		log.Fatal("-callers must be from 1 to -posts")
	}
	addSbinToPath()
	wire, err := slowwire.Enter()
	if err != nil {
		log.Fatal(err)
	}
	if _, err := p.run(wire, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// addSbinToPath finds the servers, which Debian keeps off an ordinary user's PATH.
func addSbinToPath() {
	os.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+"/usr/sbin")
}

// run measures, prints the report, and fails if a log contradicts a caller.
func (p plan) run(wire *slowwire.Wire, out io.Writer) ([]row, error) {
	// These callers mostly sleep, so all servers can take them at once.
	n := len(p.servers)
	idle, idleErrs := make([][]tally, n), make([]error, n)
	abort, abortErrs := make([][]tally, n), make([]error, n)
	var running sync.WaitGroup
	for i, server := range p.servers {
		running.Go(func() { idle[i], idleErrs[i] = p.trial(wire, server, options{idleLimit: p.idleLimit}, p.atIdleLimit) })
		if server.canAbort {
			running.Go(func() {
				abort[i], abortErrs[i] = p.trial(wire, server, options{idleLimit: time.Minute, aborts: true}, p.withAborts)
			})
		}
	}
	running.Wait()
	if err := errors.Join(append(idleErrs, abortErrs...)...); err != nil {
		return nil, err
	}

	var rows []row
	for i, server := range p.servers {
		reload, err := p.trial(wire, server, options{idleLimit: time.Minute}, p.acrossReloads)
		if err != nil {
			return nil, err
		}
		for j, client := range clients {
			r := row{server: server.name, client: client, idle: idle[i][j], reload: reload[j]}
			if server.canAbort {
				r.abort = abort[i][j]
			}
			rows = append(rows, r)
		}
	}
	p.report(out, rows)
	return rows, checkLogs(rows)
}

// workload drives a site, and returns the callers of each of clients.
type workload func(*site) ([][]*caller, error)

// trial starts a server, runs work on it, and checks each client's records
// against the server's log. It fills in o's dir, addr and plain.
func (p plan) trial(wire *slowwire.Wire, server server, o options, work workload) (tallies []tally, err error) {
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
	o.dir, o.addr, o.plain = dir, link.ListenAddr, p.plain
	site, err := server.open(o, link.DialAddr)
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
