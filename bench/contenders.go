package main

import (
	"context"
	"errors"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/headgate/headgate/core"
)

// A contender is one limiter, set up as its own documentation has it.
type contender struct {
	name  string
	rival bool
	// open allows each key limit requests a period. rdb is nil in process.
	open func(sc *scope, rdb redis.UniversalClient, limit int64) (decider, error)
}

// A decider makes one decision. It returns nil only if the store admitted it.
type decider func(ctx context.Context, key string) error

var errRefused = errors.New("refused")

var redisRivals = []contender{
	{name: "ulule", rival: true, open: openUlule},
	{name: "ulule/AutoPipeline", rival: true, open: openUlulePipelined},
	{name: "redis_rate", rival: true, open: openRedisRate},
}

var headgates = []contender{
	headgate("TokenBucket", core.TokenBucket),
	headgate("FixedWindow", core.FixedWindow),
	headgate("SlidingWindow", core.SlidingWindow),
}

func outcome(admitted bool, err error) error {
	if err == nil && !admitted {
		return errRefused
	}
	return err
}

func headgate(name string, algorithm func(int64, time.Duration) core.Limit) contender {
	open := func(sc *scope, rdb redis.UniversalClient, n int64) (decider, error) {
		return openHeadgate(sc, core.Config{Redis: rdb}, algorithm(n, period))
	}
	return contender{name: "headgate/" + name, open: open}
}

func openHeadgate(sc *scope, config core.Config, limit core.Limit) (decider, error) {
	l, err := core.New(config)
	if err != nil {
		return nil, err
	}
	sc.closeLater(l)
	return func(ctx context.Context, key string) error {
		d, err := l.Allow(ctx, core.Check{Name: "ip", Key: key, Limit: limit})
		if err != nil {
			return err
		}
		return outcome(d.Allowed, d.StoreErr)
	}, nil
}

func openUlule(_ *scope, rdb redis.UniversalClient, n int64) (decider, error) {
	return ululeOn(rdb, n)
}

func openUlulePipelined(_ *scope, rdb redis.UniversalClient, n int64) (decider, error) {
	pipeliner, err := rdb.AutoPipeline() // Closing rdb closes it.
	if err != nil {
		return nil, err
	}
	return ululeOn(pipeliner, n)
}

func ululeOn(client ululeredis.Client, n int64) (decider, error) {
	store, err := ululeredis.NewStore(client)
	if err != nil {
		return nil, err
	}
	l := limiter.New(store, limiter.Rate{Limit: n, Period: period})
	return func(ctx context.Context, key string) error {
		state, err := l.Get(ctx, key)
		return outcome(!state.Reached, err)
	}, nil
}

func openRedisRate(_ *scope, rdb redis.UniversalClient, n int64) (decider, error) {
	l := redis_rate.NewLimiter(rdb)
	limit := redis_rate.Limit{Rate: int(n), Burst: int(n), Period: period}
	return func(ctx context.Context, key string) error {
		result, err := l.Allow(ctx, key, limit)
		return outcome(err == nil && result.Allowed > 0, err)
	}, nil
}
