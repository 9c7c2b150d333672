package main

import "fmt"

// A target is what Headgate must reach in a scenario.
type target struct {
	text       string
	needsRival bool
	met        func(ours, fastestRival sample) bool
}

func speedUp(ratio float64) target {
	return target{fmt.Sprintf("%gx", ratio), true, func(ours, rival sample) bool {
		return ours.rate >= ratio*rival.rate
	}}
}

var noWorseP99 = target{"p99 no worse", true, func(ours, rival sample) bool {
	return ours.p99 <= rival.p99
}}

// noAllocation leaves room for the few that the runtime makes during a run.
var noAllocation = target{"0 allocs", false, func(ours, _ sample) bool {
	return ours.allocs < 0.005
}}

func bytesPerKey(most float64) target {
	return target{fmt.Sprintf("%g B/key", most), false, func(ours, _ sample) bool {
		return ours.heapPerKey <= most
	}}
}

func both(a, b target) target {
	return target{a.text + ", " + b.text, a.needsRival || b.needsRival, func(ours, rival sample) bool {
		return a.met(ours, rival) && b.met(ours, rival)
	}}
}
