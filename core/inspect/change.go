package inspect

import (
	"context"
	"fmt"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
)

// Block is [core.Limiter.Block] for counters from Scan or Read, and returns them as they then stand.
// After an error, some may have been blocked.
//
// A counter needs no Limit, but without one a token bucket loses what has refilled since its last write.
// A quota in use keeps the end of its period, whatever the calendar of its Limit.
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

// Adjust is [core.Limiter.Adjust], on the terms of [Inspector.Block]. It starts no lockout, and a credit
// lifts one only if the counter has a Limit. After an error, the counter may have been adjusted.
func (in *Inspector) Adjust(ctx context.Context, by int64, c Counter) (Counter, error) {
	if by == 0 || by < -core.MaxCount || by > core.MaxCount {
		return c, fmt.Errorf("headgate: an adjustment of %d must be from -10^15 to 10^15, and not 0", by)
	}
	var changed []Counter
	var err error
	if c.Used == 0 && c.Algorithm == algorithms[algo.Quota] {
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
	limiter, err := core.New(core.Config{Redis: in.client, Prefix: in.prefix, Timeout: timeout, OnFailure: core.FailClosed})
	if err != nil {
		return nil, err
	}
	defer limiter.Close()
	check := core.Check{Name: c.Name, Key: c.Key, Limit: c.Limit}
	if err := limiter.Adjust(ctx, by, check); err != nil {
		return nil, in.explain(err)
	}
	return in.Read(ctx, check)
}

// change applies mode to each counter, and then reads them again.
func (in *Inspector) change(ctx context.Context, mode algo.Mode, amount int64, counters []Counter) ([]Counter, error) {
	found := make([]stored, len(counters))
	changes, peeks := make([]algo.Op, len(counters)), make([]algo.Op, len(counters))
	for i, c := range counters {
		counter, ok := in.parse(c.RedisKey)
		if !ok || counter.Kind == algo.InFlight {
			return nil, fmt.Errorf("headgate: %q is no counter under this prefix that can be blocked or adjusted", c.RedisKey)
		}
		counter.Name, counter.Key, counter.Hashed = c.Name, c.Key, c.Hashed
		found[i] = counter
		limit, spec := pick(&counter, []core.Limit{c.Limit})
		peeks[i] = algo.Op{Spec: spec, Cost: 1}
		changes[i] = algo.Op{Spec: spec, Cost: amount}
		if amount < 0 && limit != (core.Limit{}) {
			// A credit lifts a lockout only under a spec that has one. Its length plays no part.
			changes[i].Lockout = 1
		}
	}
	if err := in.each(ctx, mode, found, changes); err != nil {
		return nil, err
	}
	if err := in.each(ctx, algo.Peek, found, peeks); err != nil {
		return nil, err
	}
	changed := make([]Counter, len(counters))
	for i, c := range counters {
		changed[i] = describe(&found[i], c.Limit, &peeks[i])
	}
	return changed, nil
}
