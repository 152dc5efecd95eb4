package main

import "slices"

// figure picks one number out of a sample.
type figure func(sample) float64

func cpuOf(s sample) float64    { return s.cpu }
func rateOf(s sample) float64   { return s.rate }
func p50Of(s sample) float64    { return s.p50 }
func p99Of(s sample) float64    { return s.p99 }
func allocsOf(s sample) float64 { return s.allocs }
func bytesOf(s sample) float64  { return s.bytes }
func dialsOf(s sample) float64  { return float64(s.dials) }

// rounds holds one value for each round, in order. It is empty for a client that did not run.
type rounds []float64

func (s series) rounds(of figure) (values rounds) {
	for _, round := range s.samples {
		values = append(values, of(round))
	}
	return values
}

func (r result) rounds(client string, of figure) rounds {
	for _, s := range r.series {
		if s.name == client {
			return s.rounds(of)
		}
	}
	return nil
}

// over divides round by round. The two visits of a round are a moment apart, so a
// slow spell of the machine cancels out, as it would not between two medians.
func (r rounds) over(other rounds) (ratios rounds) {
	for i := range min(len(r), len(other)) {
		ratios = append(ratios, r[i]/other[i])
	}
	return ratios
}

func (r rounds) minus(other rounds) (differences rounds) {
	for i := range min(len(r), len(other)) {
		differences = append(differences, r[i]-other[i])
	}
	return differences
}

// quantile interpolates between rounds.
func (r rounds) quantile(q float64) float64 {
	values := slices.Sorted(slices.Values(r))
	place := q * float64(len(values)-1)
	below := int(place)
	above := min(below+1, len(values)-1)
	return values[below] + (values[above]-values[below])*(place-float64(below))
}

func (r rounds) median() float64 { return r.quantile(0.5) }

// spread is the interquartile range, as a share of the median.
func (r rounds) spread() float64 { return (r.quantile(0.75) - r.quantile(0.25)) / r.median() }
