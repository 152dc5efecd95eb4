package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A count of instructions is the difference between two runs, which takes out the
// start of the process, the handshakes and the first growth of the heap.
const fewRequests, manyRequests = 2048, 8192

// siteVariable passes a running site to the process that is counted. That one cannot
// start its own: callgrind crashes when Go handles the signal for a child's exit.
const siteVariable = "SILKPOOL_BENCH_SITE"

// sendFixed has the plan's one client send so many requests of its one workload.
func (p *plan) sendFixed(requests int) error {
	if len(p.workloads) != 1 || len(p.clients) != 1 {
		return fmt.Errorf("-requests got %d workloads and %d clients, want one of each", len(p.workloads), len(p.clients))
	}
	s, err := findSite()
	if err != nil {
		return err
	}
	defer s.stop()
	j := newJob(s, p.workloads[0])
	c, err := p.clients[0].open(j)
	if err != nil {
		return err
	}
	defer c.close()
	return j.sendInAll(c, requests)
}

func findSite() (*site, error) {
	given := os.Getenv(siteVariable)
	if given == "" {
		return startSite()
	}
	s := new(site)
	return s, json.Unmarshal([]byte(given), s)
}

// sendInAll deals so many requests out among the callers.
func (j *job) sendInAll(c client, requests int) error {
	callers, err := j.prepareCallers(c)
	if err != nil {
		return err
	}
	var finished sync.WaitGroup
	errs := make([]error, len(callers))
	for i, sends := range callers {
		share := (requests + i) / len(callers)
		finished.Go(func() {
			for sent := 0; sent < share && errs[i] == nil; sent++ {
				errs[i] = sends[sent%len(sends)]()
			}
		})
	}
	finished.Wait()
	return cmp.Or(errs...)
}

// writeInstructions counts user-space instructions per request, for all of the plan.
// The profile of each longer run goes to keepDir, if that is set.
func (p *plan) writeInstructions(ctx context.Context, out io.Writer, keepDir string) error {
	s, err := startSite()
	if err != nil {
		return err
	}
	defer s.stop()
	writeHeading(out, 2, "Workload", "Client", "Instructions per request")
	for _, w := range p.workloads {
		for _, who := range p.seriesFor(w) {
			profile := filepath.Join(cmp.Or(keepDir, s.dir), w.name+"."+strings.ReplaceAll(who.name, "/", "")+".out")
			few, fewErr := countInstructions(ctx, s, w.name, who.name, fewRequests, profile)
			many, err := countInstructions(ctx, s, w.name, who.name, manyRequests, profile)
			if err = cmp.Or(fewErr, err); err != nil {
				return fmt.Errorf("%s with %s: %w", w.name, who.name, err)
			}
			writeRow(out, w.title, who.name, strconv.FormatInt((many-few)/(manyRequests-fewRequests), 10))
		}
	}
	return nil
}

// countInstructions runs this program again, under callgrind.
func countInstructions(ctx context.Context, s *site, workload, client string, requests int, profile string) (int64, error) {
	self, selfErr := os.Executable()
	described, err := json.Marshal(s)
	if err = cmp.Or(selfErr, err); err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, "valgrind", "--tool=callgrind", "--callgrind-out-file="+profile,
		self, "-run", "^"+workload+"$", "-clients", client, "-requests", strconv.Itoa(requests))
	// Preemption uses a signal, which would crash callgrind.
	cmd.Env = append(os.Environ(), siteVariable+"="+string(described), "GODEBUG=asyncpreemptoff=1", "GOMAXPROCS=1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, output)
	}
	total := regexp.MustCompile(`Collected : (\d+)`).FindSubmatch(output)
	if total == nil {
		return 0, fmt.Errorf("callgrind gave no total: %s", output)
	}
	return strconv.ParseInt(string(total[1]), 10, 64)
}
