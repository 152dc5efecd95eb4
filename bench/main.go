package main

import (
	"context"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"
)

var (
	runFlag     = flag.String("run", "", "run only the workloads whose names match this `regexp`; \"idle\" and \"stream\" name the measurements of memory")
	clientsFlag = flag.String("clients", allClients, "comma-separated `names` of the clients to run")
	roundsFlag  = flag.Int("rounds", 12, "rounds to take the median of")
	timeFlag    = flag.Duration("time", 150*time.Millisecond, "measured time for each client and workload in a round")
	procsFlag   = flag.Int("procs", 1, "GOMAXPROCS, and the number of CPUs, of the client")
	profileFlag = flag.String("cpuprofile", "", "write a CPU profile, tagged by client and workload, to this `file`")
	chartFlag   = flag.String("chart", "", "draw CPU per request in this SVG `file`")

	requestsFlag     = flag.Int("requests", 0, "measure nothing: send this `number` of requests with one client and one workload")
	instructionsFlag = flag.Bool("instructions", false, "count user-space instructions per request with callgrind, in place of timing")
	callgrindFlag    = flag.String("callgrind", "", "with -instructions, keep callgrind's profiles in this `directory`")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	flag.Parse()
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	// A signal must not leave the servers running.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	p, err := newPlan(*runFlag, *clientsFlag, *roundsFlag, *timeFlag)
	if err != nil {
		return err
	}
	switch {
	case *instructionsFlag:
		return p.writeInstructions(ctx, out, *callgrindFlag)
	case *requestsFlag > 0:
		return p.sendFixed(*requestsFlag)
	}
	return p.writeTimings(ctx, out)
}

func (p *plan) writeTimings(ctx context.Context, out io.Writer) error {
	cpus, err := divideCPUs(*procsFlag)
	if err != nil {
		return err
	}
	// The servers inherit the affinity that this process has as it starts them.
	if err := pinProcess(cpus.servers); err != nil {
		return err
	}
	s, err := startSite()
	if err != nil {
		return err
	}
	defer s.stop()
	if err := pinProcess(cpus.client); err != nil {
		return err
	}

	var idle, streams []footprint
	if p.idle {
		if idle, err = p.footprints(s, idleLayouts, idleFootprint); err != nil {
			return err
		}
	}
	if p.streams {
		if streams, err = p.footprints(s, streamLayouts, streamFootprint); err != nil {
			return err
		}
	}
	if *profileFlag != "" {
		stop, err := startProfile(*profileFlag)
		if err != nil {
			return err
		}
		defer stop()
	}
	results, err := p.runRounds(ctx, s)
	if err != nil {
		return err
	}

	writeSetting(out, p, cpus)
	writeResults(out, results)
	writeIdleFootprints(out, idle)
	writeStreamFootprints(out, streams)
	if *chartFlag == "" {
		return nil
	}
	return os.WriteFile(*chartFlag, drawChart(results), 0o644)
}

func startProfile(path string) (stop func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, pprof.StartCPUProfile(file)
}
