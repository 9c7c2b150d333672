package metrickit

// The metrics' descriptions.
const (
	DecisionsHelp    = "Checks decided, by rule and outcome. Degraded ones were decided by the failure policy."
	DurationHelp     = "How long a call took to decide. Waiting for room is left out."
	BatchSizeHelp    = "How many calls went to Redis together."
	BreakerOpenHelp  = "1 while a Redis node's breaker is open. A node appears when it first fails."
	BreakersOpenHelp = "How many Redis nodes have an open breaker."
)
