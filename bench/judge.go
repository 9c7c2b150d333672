package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

type result struct {
	scenario scenario
	rows     []row
}

// A row is one contender's medians.
type row struct {
	contender
	sample
}

// A basis is the figure by which a scenario's contenders are compared.
type basis int

const (
	byRate      basis = iota
	byAddedTime       // the time of a call, less the baseline's
	byLatency         // p50
	byMemory
	byRedisCPU
	byAOFBytes
)

// isRedisCost reports whether the figure is what a decision costs Redis. The
// fastest rival need not be the cheapest, so such a figure is set beside every rival's.
func (b basis) isRedisCost() bool { return b == byRedisCPU || b == byAOFBytes }

// An aside is a second figure that the page gives after the basis. The zero aside gives none.
type aside struct {
	label  string
	value  func(sample) float64
	format func(float64) string
}

func (r result) fastest(among role) (best row, found bool) {
	for _, row := range r.rows {
		if row.role == among && row.rate > best.rate {
			best, found = row, true
		}
	}
	return best, found
}

// baselineOf returns the fastest baseline of a row's own protocol.
func (r result) baselineOf(of row) (best row, found bool) {
	r.rows = slices.DeleteFunc(slices.Clone(r.rows), func(other row) bool { return other.protocol != of.protocol })
	return r.fastest(baseline)
}

func (r result) compare(row row) comparison {
	fastestRival, _ := r.fastest(rival)
	bare, _ := r.baselineOf(row)
	rivalBare, _ := r.baselineOf(fastestRival)
	return comparison{ours: row.sample, rival: fastestRival.sample, baseline: bare.sample, rivalBaseline: rivalBare.sample, rivals: r.rivals()}
}

// rivals returns the figures of the rivals that ran, by name.
func (r result) rivals() map[string]sample {
	byName := make(map[string]sample)
	for _, row := range r.rows {
		if row.role == rival {
			byName[row.name] = row.sample
		}
	}
	return byName
}

// rivalsAhead names the other limiters that beat any judged contender, whether
// or not the target is set against them.
func (r result) rivalsAhead() []string {
	var names []string
	for _, other := range r.rows {
		if other.role == baseline || other.isHeadgate() {
			continue
		}
		if slices.ContainsFunc(r.rows, func(ours row) bool { return ours.role == judged && r.beats(other, ours) }) {
			names = append(names, other.name)
		}
	}
	return names
}

func (r result) beats(a, b row) bool {
	if r.scenario.basis == byRate {
		return r.score(a) > r.score(b)
	}
	return r.score(a) < r.score(b)
}

// score returns the row's figure on the scenario's basis, or NaN if that needs
// a baseline which did not run.
func (r result) score(row row) float64 {
	switch r.scenario.basis {
	case byAddedTime:
		if _, found := r.baselineOf(row); !found {
			return math.NaN()
		}
		return r.compare(row).added(row.sample)
	case byLatency:
		return micros(row.p50)
	case byMemory:
		return row.bytesPerKey
	case byRedisCPU:
		return row.redisCPU
	case byAOFBytes:
		return row.aofBytes
	default:
		return row.rate
	}
}

// ratio returns how many times better than the fastest rival the row is, or NaN.
func (r result) ratio(row row) float64 {
	best, found := r.fastest(rival)
	if !found || row.role == baseline {
		return math.NaN()
	}
	ratio := r.score(best) / r.score(row)
	if r.scenario.basis == byRate {
		ratio = r.score(row) / r.score(best)
	}
	// Rounded down, so that a near miss does not print as its target.
	return math.Floor(ratio*100) / 100
}

// ratioText gives the range of the rows' ratios. A cost to Redis is given as its
// target is, as a multiple of each rival's, so there less is better.
func (r result) ratioText(rows ...row) string {
	if !r.scenario.basis.isRedisCost() {
		return spanOf(rows, r.ratio, times)
	}
	var texts []string
	for _, other := range r.rows {
		if other.role == rival && len(rows) > 0 {
			texts = append(texts, span(r.multiples(rows, other), times)+" "+other.name+"'s")
		}
	}
	return cmp.Or(strings.Join(texts, ", "), "-")
}

// multiples returns each row's score as a multiple of another row's.
func (r result) multiples(rows []row, of row) []float64 {
	var multiples []float64
	for _, row := range rows {
		// Rounded up, so that a near miss does not print as its target.
		multiples = append(multiples, math.Ceil(r.score(row)/r.score(of)*100)/100)
	}
	return multiples
}

// overhead says what the row costs beside the baseline, if there is one.
func (r result) overhead(row row) string {
	bare, found := r.baselineOf(row)
	switch {
	case !found || row.role == baseline:
		return "-"
	case r.scenario.basis == byAddedTime:
		return fmt.Sprintf("%+.0f ns", r.score(row))
	case r.scenario.basis == byLatency:
		return fmt.Sprintf("%.2f trips", math.Ceil(100*r.score(row)/r.score(bare))/100)
	default:
		return fmt.Sprintf("%.0f%% kept", math.Floor(100*row.rate/bare.rate))
	}
}

type verdict string

const (
	noVerdict verdict = ""
	met       verdict = "met"
	missed    verdict = "MISSED"
	unjudged  verdict = "nothing to compare with"
)

func (r result) verdict(row row) verdict {
	target := r.scenario.target
	if row.role != judged || target.met == nil {
		return noVerdict
	}
	for _, needed := range target.needs {
		if _, found := r.fastest(needed); !found {
			return unjudged
		}
	}
	if r.scenario.basis == byAddedTime && math.IsNaN(r.ratio(row)) { // Its own baseline, or the rival's, did not run.
		return unjudged
	}
	c := r.compare(row)
	for _, name := range target.needsRivals {
		if _, found := c.rivals[name]; !found {
			return unjudged
		}
	}
	if target.met(c) {
		return met
	}
	return missed
}
