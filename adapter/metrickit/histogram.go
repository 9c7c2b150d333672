package metrickit

import "sync/atomic"

const buckets = 12

// Histogram counts whole numbers, with two atomic additions each. In return, a reading's sum can be a few values
// off its count.
type Histogram struct {
	bounds  [buckets]int64 // inclusive
	perUnit float64        // how many make one exported unit

	sum    atomic.Uint64 // 584 years of nanoseconds; its wrapping reads as a restart
	counts [buckets + 1]atomic.Uint64
}

// NewDurations returns a histogram that takes nanoseconds, and exports seconds. It goes on past the default
// timeout, for limiters with a longer one.
func NewDurations() *Histogram {
	return &Histogram{bounds: [buckets]int64{1e5, 25e4, 5e5, 1e6, 25e5, 5e6, 1e7, 25e6, 5e7, 1e8, 25e7, 1e9}, perUnit: 1e9}
}

// NewBatchSizes returns a histogram that takes numbers of calls.
func NewBatchSizes() *Histogram {
	return &Histogram{bounds: [buckets]int64{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048}, perUnit: 1}
}

// Bounds returns each bucket's upper bound, in the exported unit.
func (h *Histogram) Bounds() []float64 {
	bounds := make([]float64, buckets)
	for i, bound := range h.bounds {
		bounds[i] = float64(bound) / h.perUnit
	}
	return bounds
}

// Observe counts a value, which must not be negative.
func (h *Histogram) Observe(value int64) {
	i := 0
	for i < buckets && value > h.bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.sum.Add(uint64(value))
}

// Read returns how many values there were, their sum, and how many were at most each bound.
func (h *Histogram) Read() (count uint64, sum float64, atMost map[float64]uint64) {
	atMost = make(map[float64]uint64, buckets)
	for i, bound := range h.Bounds() {
		count += h.counts[i].Load()
		atMost[bound] = count
	}
	return count + h.counts[buckets].Load(), float64(h.sum.Load()) / h.perUnit, atMost
}
