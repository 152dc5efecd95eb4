package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// figure picks one number out of a sample.
type figure func(sample) float64

func cpuOf(s sample) float64    { return s.cpu }
func rateOf(s sample) float64   { return s.rate }
func p50Of(s sample) float64    { return s.p50 }
func p99Of(s sample) float64    { return s.p99 }
func allocsOf(s sample) float64 { return s.allocs }

// quantile interpolates between rounds.
func (s series) quantile(of figure, q float64) float64 {
	var values []float64
	for _, round := range s.samples {
		values = append(values, of(round))
	}
	slices.Sort(values)
	place := q * float64(len(values)-1)
	below := int(place)
	above := min(below+1, len(values)-1)
	return values[below] + (values[above]-values[below])*(place-float64(below))
}

func (s series) median(of figure) float64 { return s.quantile(of, 0.5) }

func (r result) ratio(s series, of figure) string {
	i := slices.IndexFunc(r.series, func(s series) bool { return s.name == baseline })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", s.median(of)/r.series[i].median(of))
}

func writeSetting(out io.Writer, p *plan, cpus cpuShares) {
	fmt.Fprintf(out, "%s %s/%s on %s. Client on CPUs %v with GOMAXPROCS=%d, servers on CPUs %v. Medians of %d rounds of %v.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, cpuModel(), cpus.client, runtime.GOMAXPROCS(0), cpus.servers, p.rounds, p.time)
}

func writeResults(out io.Writer, results []result) {
	if len(results) == 0 {
		return
	}
	writeHeading(out, "Workload", "Client", "CPU µs", "Spread", "CPU ratio", "Requests/s", "Rate ratio", "p50 µs", "p99 µs", "p99 ratio", "Allocs")
	for _, r := range results {
		title := r.workload.title
		for _, s := range r.series {
			spread := (s.quantile(cpuOf, 0.75) - s.quantile(cpuOf, 0.25)) / s.median(cpuOf)
			writeRow(out, title, s.name,
				number(s.median(cpuOf)), fmt.Sprintf("%.0f%%", 100*spread), r.ratio(s, cpuOf),
				number(s.median(rateOf)), r.ratio(s, rateOf),
				number(s.median(p50Of)), number(s.median(p99Of)), r.ratio(s, p99Of),
				fmt.Sprintf("%.1f", s.median(allocsOf)))
			title = ""
		}
	}
	fmt.Fprintln(out, "\nCPU and allocations are per request, with 32 callers unless said. Ratios are to silkpool.",
		"Spread is the interquartile range of CPU over the rounds.")
	writeLateDials(out, results)
}

// writeLateDials points out figures that include the cost of opening connections.
func writeLateDials(out io.Writer, results []result) {
	for _, r := range results {
		for _, s := range r.series {
			if dials := s.median(func(s sample) float64 { return float64(s.dials) }); dials >= 1 {
				fmt.Fprintf(out, "\nIn %q, %s opened %.0f connections a round after its warm-up.\n", r.workload.title, s.name, dials)
			}
		}
	}
}

func writeFootprints(out io.Writer, footprints []footprint) {
	if len(footprints) == 0 {
		return
	}
	writeHeading(out, "Idle plain connections", "Client", "Heap bytes", "Of them up front", "Stack bytes", "Goroutines")
	for _, f := range footprints {
		writeRow(out, f.layout, f.client, fmt.Sprintf("%.0f", f.heap), fmt.Sprintf("%.0f", f.upFront),
			fmt.Sprintf("%.0f", f.stack), fmt.Sprintf("%.2f", f.goroutines))
	}
	fmt.Fprintf(out, "\nPer connection, with %d idle in a pool of that size. Heap includes the slots that are allocated up front,"+
		" but not the runtime's descriptors of goroutines and sockets.\n", idleConns)
}

// writeHeading starts a table of two columns of text, and then numbers.
func writeHeading(out io.Writer, names ...string) {
	fmt.Fprintln(out)
	writeRow(out, names...)
	fmt.Fprintln(out, "|---|---|"+strings.Repeat("--:|", len(names)-2))
}

func writeRow(out io.Writer, cells ...string) {
	fmt.Fprintln(out, "|", strings.Join(cells, " | "), "|")
}

// number drops the decimals that a larger value has no use for.
func number(value float64) string {
	decimals := 0
	switch {
	case value < 10:
		decimals = 2
	case value < 100:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
