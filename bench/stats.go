package main

import (
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Every caller has a histogram, so these keep it small: 22 KiB, or 44 MiB for 2,048 callers.
const (
	finestLatency  = 16 * time.Nanosecond // The table shows nothing finer than 100 ns.
	longestLatency = 4 * time.Second      // A longer call is recorded as this long.
	latencyDigits  = 2                    // A percentile is within 1%, or within finestLatency.
)

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(finestLatency.Nanoseconds(), longestLatency.Nanoseconds(), latencyDigits)
}

// record counts one call's latency, without allocating.
func record(h *hdrhistogram.Histogram, latency time.Duration) {
	// The only error is for a value out of range, which min rules out.
	_ = h.RecordValue(min(latency, longestLatency).Nanoseconds())
}

// A sample is the figures of one run. One that does not apply is NaN.
type sample struct {
	rate        float64       // decisions a second
	p50, p99    time.Duration // 0 if calls were timed in bulk
	allocs      float64       // for each decision
	redisCPU    float64       // microseconds for each decision
	redisCalls  float64       // script calls a second
	heapGrowth  float64       // bytes of live heap that the whole run added
	aofBytes    float64       // for each decision; a replica is sent the same commands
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
		redisCalls:  median(samples, func(s sample) float64 { return s.redisCalls }),
		heapGrowth:  median(samples, func(s sample) float64 { return s.heapGrowth }),
		aofBytes:    median(samples, func(s sample) float64 { return s.aofBytes }),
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
