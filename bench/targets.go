package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A target is what Headgate must reach in a scenario. The zero target asks nothing.
type target struct {
	text        string
	needs       []role   // who must have run
	needsRivals []string // which rivals must have run, by name
	met         func(comparison) bool
}

// A comparison is one contender's figures, with the fastest rival's and the baseline's.
type comparison struct {
	ours, rival, baseline sample
	rivalBaseline         sample            // differs from baseline if the rival has another protocol
	rivals                map[string]sample // every rival's, by name
}

// added returns the nanoseconds by which a call in s is slower than the baseline's.
func (c comparison) added(s sample) float64 { return 1e9/s.rate - 1e9/c.baseline.rate }

func speedUp(ratio float64) target {
	return target{text: fmt.Sprintf("%gx", ratio), needs: []role{rival}, met: func(c comparison) bool {
		return c.ours.rate >= ratio*c.rival.rate
	}}
}

var noWorseP99 = target{text: "p99 no worse", needs: []role{rival}, met: func(c comparison) bool {
	return c.ours.p99 <= c.rival.p99
}}

var halfTheRedisCPU = target{text: "half the Redis CPU", needs: []role{rival}, met: func(c comparison) bool {
	return c.ours.redisCPU <= c.rival.redisCPU/2
}}

// redisCPUAtMost holds Redis's CPU for a decision to a multiple of one rival's.
func redisCPUAtMost(multiple float64, of contender) target {
	text := fmt.Sprintf("CPU at most %gx %s's", multiple, of.name)
	return target{text: text, needsRivals: []string{of.name}, met: func(c comparison) bool {
		return c.ours.redisCPU <= multiple*c.rivals[of.name].redisCPU
	}}
}

func redisCallsAtMost(perSecond float64) target {
	return target{text: fmt.Sprintf("at most %g Redis calls/s", perSecond), met: func(c comparison) bool {
		return c.ours.redisCalls <= perSecond
	}}
}

func aofBytesAtMost(most float64) target {
	return target{text: fmt.Sprintf("at most %g B to the AOF", most), met: func(c comparison) bool {
		return c.ours.aofBytes <= most
	}}
}

var halfTheAddedTime = target{text: "half the added time", needs: []role{rival, baseline}, met: func(c comparison) bool {
	return c.added(c.ours) <= c.added(c.rival)/2
}}

var noMoreAddedTime = target{text: "no more added time", needs: []role{rival, baseline}, met: func(c comparison) bool {
	return c.added(c.ours) <= c.added(c.rival)
}}

var noMoreMemory = target{text: "no more B/key", needs: []role{rival}, met: func(c comparison) bool {
	return c.ours.bytesPerKey <= c.rival.bytesPerKey
}}

func keeps(percent float64) target {
	return target{text: fmt.Sprintf("%g%% kept", percent), needs: []role{baseline}, met: func(c comparison) bool {
		return 100*c.ours.rate >= percent*c.baseline.rate
	}}
}

func isWithin(percent float64, ours, other time.Duration) bool {
	return 100*float64(ours) <= (100+percent)*float64(other)
}

// p50Within allows a median latency that many percent above the fastest rival's.
func p50Within(percent float64) target {
	return target{text: fmt.Sprintf("p50 within %g%%", percent), needs: []role{rival}, met: func(c comparison) bool {
		return isWithin(percent, c.ours.p50, c.rival.p50)
	}}
}

// undisturbed allows a p50 and a p99 that many percent above the baseline's. It
// allows no uncounted decision, since one that timed out is in neither figure.
func undisturbed(percent float64) target {
	text := fmt.Sprintf("p50 and p99 up %g%% at most, no failure", percent)
	return target{text: text, needs: []role{baseline}, met: func(c comparison) bool {
		return c.ours.uncounted == 0 && isWithin(percent, c.ours.p50, c.baseline.p50) && isWithin(percent, c.ours.p99, c.baseline.p99)
	}}
}

func withinRoundTrips(n float64) target {
	return target{text: fmt.Sprintf("p50 within %g trips", n), needs: []role{baseline}, met: func(c comparison) bool {
		return c.ours.p50.Seconds() <= n*c.baseline.p50.Seconds()
	}}
}

// noAllocation leaves room for the few that the runtime makes during a run.
var noAllocation = target{text: "0 allocs", met: func(c comparison) bool {
	return c.ours.allocs < 0.005
}}

func bytesPerKey(most float64) target {
	return target{text: fmt.Sprintf("%g B/key", most), met: func(c comparison) bool {
		return c.ours.bytesPerKey <= most
	}}
}

func all(parts ...target) target {
	var texts, needsRivals []string
	var needs []role
	for _, part := range parts {
		texts = append(texts, part.text)
		needs = append(needs, part.needs...)
		needsRivals = append(needsRivals, part.needsRivals...)
	}
	return target{text: strings.Join(texts, ", "), needs: needs, needsRivals: needsRivals, met: func(c comparison) bool {
		return !slices.ContainsFunc(parts, func(part target) bool { return !part.met(c) })
	}}
}
