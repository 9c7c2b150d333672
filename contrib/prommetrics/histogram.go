package prommetrics

import (
	"math"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// A histogram counts whole numbers with two atomic additions each, where the client's own takes four and may retry.
// In return, a reading's sum can be a few values off its count.
type histogram struct {
	desc    *prometheus.Desc
	perUnit float64 // how many make one exported unit
	bounds  []int64 // inclusive

	sum    atomic.Uint64   // 584 years of nanoseconds; its wrapping reads as a restart
	counts []atomic.Uint64 // one for each bound, and one for the values above them
}

// newHistogram takes bounds in the exported unit.
func newHistogram(desc *prometheus.Desc, bounds []float64, perUnit float64) *histogram {
	h := &histogram{desc: desc, perUnit: perUnit, counts: make([]atomic.Uint64, len(bounds)+1)}
	for _, bound := range bounds {
		h.bounds = append(h.bounds, int64(math.Round(bound*perUnit)))
	}
	return h
}

// observe counts a value, which must not be negative.
func (h *histogram) observe(value int64) {
	i := 0
	for i < len(h.bounds) && value > h.bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.sum.Add(uint64(value))
}

func (h *histogram) read() prometheus.Metric {
	var count uint64
	atMost := map[float64]uint64{}
	for i, bound := range h.bounds {
		count += h.counts[i].Load()
		atMost[float64(bound)/h.perUnit] = count
	}
	count += h.counts[len(h.bounds)].Load()
	return prometheus.MustNewConstHistogram(h.desc, count, float64(h.sum.Load())/h.perUnit, atMost)
}
