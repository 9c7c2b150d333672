package main

import (
	"fmt"
	"math"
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
)

func (r result) fastest(among role) (best row, found bool) {
	for _, row := range r.rows {
		if row.role == among && row.rate > best.rate {
			best, found = row, true
		}
	}
	return best, found
}

func (r result) compare(row row) comparison {
	fastestRival, _ := r.fastest(rival)
	bare, _ := r.fastest(baseline)
	return comparison{row.sample, fastestRival.sample, bare.sample}
}

// score returns the row's figure on the scenario's basis, or NaN if that needs
// a baseline which did not run.
func (r result) score(row row) float64 {
	switch r.scenario.basis {
	case byAddedTime:
		if _, found := r.fastest(baseline); !found {
			return math.NaN()
		}
		return r.compare(row).added(row.sample)
	case byLatency:
		return micros(row.p50)
	case byMemory:
		return row.bytesPerKey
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

// overhead says what the row costs beside the baseline, if there is one.
func (r result) overhead(row row) string {
	bare, found := r.fastest(baseline)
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
	if target.met(r.compare(row)) {
		return met
	}
	return missed
}
