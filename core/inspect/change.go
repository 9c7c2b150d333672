package inspect

import (
	"context"
	"fmt"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
)

// Reset makes the counters' allowances whole, and lifts their lockouts and blocks. A quota keeps its previous period.
// After an error, some may have been reset.
func (in *Inspector) Reset(ctx context.Context, counters ...Counter) error {
	_, err := in.change(ctx, algo.Reset, 1, counters)
	return err
}

// Block is [core.Limiter.Block] for counters from Scan or Read, and returns them as they then stand.
// After an error, some may have been blocked.
//
// A counter needs no Limit. A quota in use keeps the end of its period, whatever the calendar of its Limit.
func (in *Inspector) Block(ctx context.Context, d time.Duration, counters ...Counter) ([]Counter, error) {
	if d < time.Microsecond || d > core.MaxPeriod {
		return nil, fmt.Errorf("headgate: a block of %v must be above zero and at most 5 years", d)
	}
	return in.change(ctx, algo.Block, d.Microseconds(), counters)
}

// Unblock is [core.Limiter.Unblock], on the terms of [Inspector.Block].
func (in *Inspector) Unblock(ctx context.Context, counters ...Counter) ([]Counter, error) {
	return in.change(ctx, algo.Unblock, 1, counters)
}

// Adjust is [core.Limiter.Adjust], on the terms of [Inspector.Block], but a token bucket needs its Limit. It starts no
// lockout, and a credit lifts one only if the counter has a Limit. After an error, the counter may have been adjusted.
func (in *Inspector) Adjust(ctx context.Context, by int64, c Counter) (Counter, error) {
	if by == 0 || by < -core.MaxCount || by > core.MaxCount {
		return c, fmt.Errorf("headgate: an adjustment of %d must be from -10^15 to 10^15, and not 0", by)
	}
	if c.kind() == algo.Bucket && c.chooseLimit(c.Limit) == (core.Limit{}) {
		return c, fmt.Errorf("headgate: the token bucket %q cannot be adjusted without its limit, which says how much has refilled", c.Name)
	}
	var changed []Counter
	var err error
	if c.Used == 0 && c.kind() == algo.Quota {
		changed, err = in.openPeriod(ctx, by, c)
	} else {
		changed, err = in.change(ctx, algo.Adjust, by, []Counter{c})
	}
	if err != nil {
		return c, err
	}
	return changed[0], nil
}

// openPeriod adjusts a quota that is not in use. No end is stored for it, so it takes the calendar of its Limit.
func (in *Inspector) openPeriod(ctx context.Context, by int64, c Counter) ([]Counter, error) {
	if c.Hashed || c.Limit == (core.Limit{}) {
		return nil, fmt.Errorf("headgate: the quota %q is not in use, and its period cannot start without its key and limit", c.Name)
	}
	check := core.Check{Name: c.Name, Key: c.Key, Limit: c.Limit}
	if err := in.limiter.Adjust(ctx, by, check); err != nil {
		return nil, in.explain(err)
	}
	return in.Read(ctx, check)
}

// change applies mode to each counter, and then reads them again. It touches no key that is not a counter's.
func (in *Inspector) change(ctx context.Context, mode algo.Mode, amount int64, given []Counter) ([]Counter, error) {
	var counters []Counter
	for _, g := range given {
		c, ok := in.parse(g.RedisKey)
		if !ok {
			return nil, fmt.Errorf("headgate: %q is no counter under this prefix", g.RedisKey)
		}
		if c.kind() == algo.InFlight && mode != algo.Reset {
			return nil, fmt.Errorf("headgate: %q counts requests in flight, and cannot be blocked or adjusted", g.RedisKey)
		}
		c.Name, c.Key, c.Hashed, c.Limit = g.Name, g.Key, g.Hashed, c.chooseLimit(g.Limit)
		counters = append(counters, c)
	}
	if _, err := in.apply(ctx, mode, amount, counters); err != nil || mode == algo.Reset {
		return nil, err
	}
	return in.peek(ctx, counters)
}
