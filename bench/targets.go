package main

import (
	"fmt"
	"slices"
	"strings"
)

// A target is what Headgate must reach in a scenario. The zero target asks nothing.
type target struct {
	text  string
	needs []role // who must have run
	met   func(comparison) bool
}

// A comparison is one contender's figures, with the fastest rival's and the baseline's.
type comparison struct{ ours, rival, baseline sample }

// added returns the nanoseconds by which a call in s is slower than the baseline's.
func (c comparison) added(s sample) float64 { return 1e9/s.rate - 1e9/c.baseline.rate }

func speedUp(ratio float64) target {
	return target{fmt.Sprintf("%gx", ratio), []role{rival}, func(c comparison) bool {
		return c.ours.rate >= ratio*c.rival.rate
	}}
}

var noWorseP99 = target{"p99 no worse", []role{rival}, func(c comparison) bool {
	return c.ours.p99 <= c.rival.p99
}}

var halfTheRedisCPU = target{"half the Redis CPU", []role{rival}, func(c comparison) bool {
	return c.ours.redisCPU <= c.rival.redisCPU/2
}}

var halfTheAddedTime = target{"half the added time", []role{rival, baseline}, func(c comparison) bool {
	return c.added(c.ours) <= c.added(c.rival)/2
}}

var noMoreMemory = target{"no more B/key", []role{rival}, func(c comparison) bool {
	return c.ours.bytesPerKey <= c.rival.bytesPerKey
}}

func keeps(percent float64) target {
	return target{fmt.Sprintf("%g%% kept", percent), []role{baseline}, func(c comparison) bool {
		return 100*c.ours.rate >= percent*c.baseline.rate
	}}
}

// p50Within allows a median latency that many percent above the fastest rival's.
func p50Within(percent float64) target {
	return target{fmt.Sprintf("p50 within %g%%", percent), []role{rival}, func(c comparison) bool {
		return 100*float64(c.ours.p50) <= (100+percent)*float64(c.rival.p50)
	}}
}

func withinRoundTrips(n float64) target {
	return target{fmt.Sprintf("p50 within %g trips", n), []role{baseline}, func(c comparison) bool {
		return c.ours.p50.Seconds() <= n*c.baseline.p50.Seconds()
	}}
}

// noAllocation leaves room for the few that the runtime makes during a run.
var noAllocation = target{"0 allocs", nil, func(c comparison) bool {
	return c.ours.allocs < 0.005
}}

func bytesPerKey(most float64) target {
	return target{fmt.Sprintf("%g B/key", most), nil, func(c comparison) bool {
		return c.ours.bytesPerKey <= most
	}}
}

func all(parts ...target) target {
	var texts []string
	var needs []role
	for _, part := range parts {
		texts, needs = append(texts, part.text), append(needs, part.needs...)
	}
	return target{strings.Join(texts, ", "), needs, func(c comparison) bool {
		return !slices.ContainsFunc(parts, func(part target) bool { return !part.met(c) })
	}}
}
