package inspect

import (
	"slices"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
)

// Counter is one caller's usage under one name.
type Counter struct {
	// Name and Key are as in [core.Check], and may hold any bytes: escape them before printing.
	// Redis has only a hash of one above 128 bytes, which stands in unless the query gave it.
	Name, Key string
	Hashed    bool // Key is such a hash
	RedisKey  string

	// Algorithm is "token bucket", "fixed window", "sliding window", "sliding log", "quota" or "in flight".
	Algorithm string
	Period    time.Duration // as from [core.Limit.Rate]

	// Limit is what the counter was judged by. Redis does not store it, so it is zero unless it was given. Then
	// Capacity is 0, and a token bucket's Used is as of its last write.
	Limit core.Limit
	// Capacity is how much can be used before a request is refused. It includes a quota's overage.
	Capacity, Used int64
	// LockedOut is set while a lockout or a block lasts, and LockedFor is what is left of it.
	LockedOut bool
	LockedFor time.Duration
	// RetryAfter is the wait until one more request fits. Without a Limit, it is LockedFor.
	RetryAfter time.Duration
	// ResetAfter is the wait until the allowance is whole. It is 0 for a token bucket without a Limit.
	// A quota's is to the end that was stored with its last charge.
	ResetAfter time.Duration
}

var algorithms = []string{
	algo.Bucket: "token bucket", algo.Fixed: "fixed window", algo.Sliding: "sliding window",
	algo.Quota: "quota", algo.Log: "sliding log", algo.InFlight: "in flight",
}

func (c *Counter) kind() algo.Kind { return algo.Kind(slices.Index(algorithms, c.Algorithm)) }

// spec returns what Redis judges the counter by. Without a Limit everything fits, and a bucket does not refill.
// It has no calendar: the limit's own would be wrong for every customer whom the service anchors at a billing date.
func (c *Counter) spec() algo.Spec {
	spec := algo.Spec{Kind: c.kind(), Period: c.Period.Microseconds(), Cap: algo.MaxCount}
	if c.Limit != (core.Limit{}) {
		spec.N, _ = c.Limit.Rate()
		spec.Cap = c.Limit.Capacity()
	}
	return spec
}

// chooseLimit returns the one candidate that has the counter's algorithm and period, if there is exactly one.
func (c *Counter) chooseLimit(candidates ...core.Limit) (chosen core.Limit) {
	for _, limit := range candidates {
		if _, period := limit.Rate(); algo.Kind(limit.Kind()) != c.kind() || period != c.Period {
			continue
		}
		if chosen != (core.Limit{}) && chosen != limit {
			return core.Limit{}
		}
		chosen = limit
	}
	return chosen
}

// setFigures takes the answer to a Peek.
func (c *Counter) setFigures(op *algo.Op) {
	c.Used, c.Capacity = op.Load(), c.Limit.Capacity()
	c.LockedOut, c.LockedFor = op.Lock != 0, duration(op.Lock-op.Now)
	if !op.Fits && op.Cap > 0 {
		c.RetryAfter = duration(op.ReadyAt() - op.Now)
	}
	if c.Limit != (core.Limit{}) || op.Kind != algo.Bucket {
		c.ResetAfter = duration(op.WholeAt() - op.Now)
	}
}

func duration(micros int64) time.Duration {
	return time.Duration(min(max(micros, 0), algo.Forever)) * time.Microsecond
}
