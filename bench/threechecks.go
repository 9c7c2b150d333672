package main

import (
	"context"
	"errors"

	"github.com/headgate/headgate/core"
)

// threeChecks are contenders that put a request under a burst limit, a quota and
// a limit on its address. A rival needs three calls for that.
func threeChecks() (contenders []contender) {
	for _, c := range redisRivals {
		open := c.open
		c.open = func(s setup) decider {
			decide := open(s)
			return func(ctx context.Context, key string) error {
				return errors.Join(decide(ctx, "burst:"+key), decide(ctx, "quota:"+key), decide(ctx, "ip:"+key))
			}
		}
		contenders = append(contenders, c)
	}
	return append(contenders, contender{name: "headgate", open: openThreeChecks})
}

func openThreeChecks(s setup) decider {
	l, n := s.limiter(core.Config{}), s.limit
	burst, monthly, address := core.TokenBucket(n, period), core.Quota(n, core.Month), core.SlidingWindow(n, period)
	return func(ctx context.Context, key string) error {
		user := "user:" + key
		d, err := l.Allow(ctx,
			core.Check{Name: "burst", Key: user, Limit: burst},
			core.Check{Name: "quota", Key: user, Limit: monthly},
			byAddress(key, address),
		)
		return decided(&d, err)
	}
}
