package inspect

import (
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
	Limit          core.Limit
	Capacity, Used int64
	LockedOut      bool
	// RetryAfter is the wait until one more request fits; without a Limit, until the lockout ends.
	RetryAfter time.Duration
	// ResetAfter is the wait until the allowance is whole. It is 0 for a token bucket without a Limit.
	// A quota's is to the end that was stored with its last charge.
	ResetAfter time.Duration
}

var algorithms = [...]string{
	algo.Bucket: "token bucket", algo.Fixed: "fixed window", algo.Sliding: "sliding window",
	algo.Quota: "quota", algo.Log: "sliding log", algo.InFlight: "in flight",
}

// describe returns the counter that op peeked at.
func describe(found *stored, limit core.Limit, op *algo.Op) Counter {
	c := Counter{
		Name: found.Name, Key: found.Key, Hashed: found.Hashed, RedisKey: found.redisKey.Text,
		Algorithm: algorithms[op.Kind], Period: duration(op.Period),
		Limit: limit, Used: op.Load(), LockedOut: op.Lock != 0,
	}
	known := limit != core.Limit{}
	if known {
		c.Capacity = op.Cap
	}
	if !op.Fits && op.Cap > 0 {
		c.RetryAfter = duration(op.ReadyAt() - op.Now)
	}
	if known || op.Kind != algo.Bucket {
		c.ResetAfter = duration(op.WholeAt() - op.Now)
	}
	return c
}

func duration(micros int64) time.Duration {
	return time.Duration(min(micros, algo.Forever)) * time.Microsecond
}
