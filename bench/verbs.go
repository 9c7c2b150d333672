package main

import (
	"context"
	"errors"
	"time"

	"github.com/headgate/headgate/core"
)

// A verb makes a decider of one way to use a limiter.
type verb func(l *core.Limiter, limit core.Limit) decider

func byAddress(key string, limit core.Limit) core.Check {
	return core.Check{Name: "ip", Key: key, Limit: limit}
}

// decided is outcome for Headgate. What a failure policy decides does not count.
func decided(d *core.Decision, err error) error {
	if err != nil {
		return err
	}
	return outcome(d.Allowed, d.StoreErr)
}

func allow(l *core.Limiter, limit core.Limit) decider {
	return func(ctx context.Context, key string) error {
		d, err := l.Allow(ctx, byAddress(key, limit))
		return decided(&d, err)
	}
}

func wait(l *core.Limiter, limit core.Limit) decider {
	return func(ctx context.Context, key string) error {
		d, err := l.Wait(ctx, byAddress(key, limit))
		return decided(&d, err)
	}
}

// reserve runs finish on each reservation that is admitted.
func reserve(finish func(context.Context, *core.Reservation) error) verb {
	return func(l *core.Limiter, limit core.Limit) decider {
		return func(ctx context.Context, key string) error {
			r, err := l.Reserve(ctx, byAddress(key, limit))
			if err != nil {
				return err
			}
			defer r.Release()
			if err := decided(&r.Decision, nil); err != nil {
				return err
			}
			return finish(ctx, r)
		}
	}
}

// allowThenReset charges first, so that Reset has something to remove.
func allowThenReset(l *core.Limiter, limit core.Limit) decider {
	return inTurn(allow(l, limit), func(ctx context.Context, key string) error {
		return l.Reset(ctx, byAddress(key, limit))
	})
}

func inTurn(first, second decider) decider {
	return func(ctx context.Context, key string) error {
		return errors.Join(first(ctx, key), second(ctx, key))
	}
}

var (
	waiting   = headgateVerb("Wait", core.TokenBucket, wait)
	resetting = headgateVerb("Allow+Reset", core.TokenBucket, allowThenReset)
	// The true cost differs from the estimate, or there would be nothing to send.
	settling = headgateVerb("Reserve+Settle", core.TokenBucket,
		reserve(func(ctx context.Context, r *core.Reservation) error { return r.Settle(ctx, 2) }))
	inFlight = headgateVerb("InFlight", func(n int64, _ time.Duration) core.Limit { return core.InFlight(n) },
		reserve(func(context.Context, *core.Reservation) error { return nil }))
	lockout = headgate("lockout", func(n int64, per time.Duration) core.Limit {
		return core.FixedWindow(n, per).WithLockout(time.Hour)
	})

	peeking = contender{name: "headgate/Peek", open: func(s setup) decider {
		l, limit := s.limiter(core.Config{}), core.TokenBucket(s.limit, period)
		touch(allow(l, limit), s.keys) // Peek would create none.
		return func(ctx context.Context, key string) error {
			d, err := l.Peek(ctx, byAddress(key, limit))
			return decided(&d, err)
		}
	}}

	ululePeeking = contender{name: ululePipelined.name, role: rival, open: func(s setup) decider {
		l := pipelinedUlule(s)
		touch(ululeVerb(l.Get), s.keys)
		return ululeVerb(l.Peek)
	}}
	ululeResetting = contender{name: ululePipelined.name, role: rival, open: func(s setup) decider {
		l := pipelinedUlule(s)
		return inTurn(ululeVerb(l.Get), ululeVerb(l.Reset))
	}}
)
