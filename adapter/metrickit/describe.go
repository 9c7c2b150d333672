package metrickit

// The metrics' descriptions.
const (
	DecisionsHelp    = "Checks decided, by rule and outcome. Degraded ones were decided by the failure policy."
	DurationHelp     = "How long a call took to decide. Waiting for room is left out."
	BatchSizeHelp    = "How many calls went to Redis together."
	BreakerOpenHelp  = "1 while a Redis node's breaker is open. A node appears when it first fails."
	BreakersOpenHelp = "How many Redis nodes have an open breaker."
)

// DurationBounds returns the buckets of durations, in seconds. They go on past the default timeout, for limiters with a longer one.
func DurationBounds() []float64 {
	return []float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1}
}

// BatchSizeBounds returns the buckets of batch sizes.
func BatchSizeBounds() []float64 {
	return []float64{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048}
}
