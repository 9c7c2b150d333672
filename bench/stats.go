package main

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

const (
	stepBits    = 6 // Each doubling has 64 buckets, so a quantile is within 1%.
	longestBits = 36
	longest     = time.Duration(1<<longestBits - 1) // about 69 s
)

// A histogram counts durations in constant space and without allocating.
type histogram [(longestBits - stepBits + 1) << stepBits]uint32

func (h *histogram) add(d time.Duration) {
	n := uint64(min(d, longest))
	shift := max(bits.Len64(n)-stepBits-1, 0)
	h[shift<<stepBits+int(n>>shift)]++
}

func (h *histogram) merge(other *histogram) {
	for i, count := range other {
		h[i] += count
	}
}

// quantile returns the middle of the bucket that holds the share q of the durations.
func (h *histogram) quantile(q float64) time.Duration {
	var total int64
	for _, count := range h {
		total += int64(count)
	}
	rank := int64(math.Ceil(q * float64(total)))
	for i, count := range h {
		if rank -= int64(count); rank <= 0 {
			shift := max(i>>stepBits-1, 0)
			width := time.Duration(1) << shift
			return time.Duration(i-shift<<stepBits)*width + width/2
		}
	}
	return longest
}

// A sample is the figures of one run. One that does not apply is NaN.
type sample struct {
	rate        float64       // decisions a second
	p50, p99    time.Duration // 0 if calls were timed in bulk
	allocs      float64       // for each decision
	redisCPU    float64       // microseconds for each decision
	bytesPerKey float64       // of the heap, or by MEMORY USAGE
	uncounted   int64
}

// summarize takes each figure's median, but adds up the uncounted decisions,
// which a median could hide.
func summarize(samples []sample) sample {
	total := sample{
		rate:        median(samples, func(s sample) float64 { return s.rate }),
		p50:         median(samples, func(s sample) time.Duration { return s.p50 }),
		p99:         median(samples, func(s sample) time.Duration { return s.p99 }),
		allocs:      median(samples, func(s sample) float64 { return s.allocs }),
		redisCPU:    median(samples, func(s sample) float64 { return s.redisCPU }),
		bytesPerKey: median(samples, func(s sample) float64 { return s.bytesPerKey }),
	}
	for _, s := range samples {
		total.uncounted += s.uncounted
	}
	return total
}

func median[T float64 | time.Duration](samples []sample, figure func(sample) T) T {
	values := make([]T, len(samples))
	for i, s := range samples {
		values[i] = figure(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
