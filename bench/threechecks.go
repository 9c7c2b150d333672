package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
)

// threeChecks are contenders that put a request under a burst limit, a quota and
// a limit on its address. A rival needs three calls for that.
func threeChecks() (contenders []contender) {
	for _, rival := range redisRivals {
		open := rival.open
		rival.open = func(sc *scope, rdb redis.UniversalClient, n int64) (decider, error) {
			decide, err := open(sc, rdb, n)
			return func(ctx context.Context, key string) error {
				return errors.Join(decide(ctx, "burst:"+key), decide(ctx, "quota:"+key), decide(ctx, "ip:"+key))
			}, err
		}
		contenders = append(contenders, rival)
	}
	return append(contenders, contender{name: "headgate", open: openThreeChecks})
}

func openThreeChecks(sc *scope, rdb redis.UniversalClient, n int64) (decider, error) {
	l, err := core.New(core.Config{Redis: rdb})
	if err != nil {
		return nil, err
	}
	sc.closeLater(l)
	burst, quota, address := core.TokenBucket(n, period), core.Quota(n, core.Month), core.SlidingWindow(n, period)
	return func(ctx context.Context, key string) error {
		user := "user:" + key
		d, err := l.Allow(ctx,
			core.Check{Name: "burst", Key: user, Limit: burst},
			core.Check{Name: "quota", Key: user, Limit: quota},
			core.Check{Name: "ip", Key: key, Limit: address},
		)
		return outcome(d.Allowed, errors.Join(err, d.StoreErr))
	}, nil
}
