package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/headgate/headgate/core"
)

// A contender is one limiter, set up as its own documentation has it.
// It has either open or build.
type contender struct {
	name    string
	role    role
	alone   bool // It has one caller, however many the scenario has.
	flooded bool // A used-up key floods its limiter while it is timed.
	open    func(setup) decider
	build   func(setup) app

	// protocol pairs it with its baseline, in a scenario that has several.
	protocol string
}

// A role says what a contender's figures are for.
type role int

const (
	judged    role = iota // Headgate, held to the target
	rival                 // what the target is measured against
	baseline              // the same work without what is measured: a limiter, a flood or Prefetch
	reference             // shown, and no part of any verdict
)

func (c contender) as(r role) contender {
	c.role = r
	return c
}

func (c contender) isHeadgate() bool { return strings.HasPrefix(c.name, "headgate") }

// A setup is what a contender gets for one run.
type setup struct {
	*scope
	rdb   redis.UniversalClient // nil in process
	limit int64                 // each key's allowance for a period
	keys  []string
}

// A decider makes one decision. It returns nil only if the store admitted it.
type decider func(ctx context.Context, key string) error

var errRefused = errors.New("refused")

func outcome(admitted bool, err error) error {
	if err == nil && !admitted {
		return errRefused
	}
	return err
}

var (
	ulule          = contender{name: "ulule", role: rival, open: ululeGet(plainUlule)}
	ululePipelined = contender{name: "ulule/AutoPipeline", role: rival, open: ululeGet(pipelinedUlule)}
	redisRate      = contender{name: "redis_rate", role: rival, open: openRedisRate}
	goLimiter      = contender{name: "go-limiter", role: rival, open: openGoLimiter}
	roundTrip      = contender{name: "lone PING", role: baseline, alone: true, open: openPing}

	tokenBucket   = headgate("TokenBucket", core.TokenBucket)
	fixedWindow   = headgate("FixedWindow", core.FixedWindow)
	slidingWindow = headgate("SlidingWindow", core.SlidingWindow)
	slidingLog    = headgate("SlidingLog", core.SlidingLog)
	quota         = headgate("Quota", monthlyQuota)

	redisRivals  = []contender{ulule, ululePipelined, redisRate}
	headgates    = []contender{tokenBucket, fixedWindow, slidingWindow}
	constantSize = []contender{tokenBucket, fixedWindow, slidingWindow, quota}
)

type algorithm func(n int64, per time.Duration) core.Limit

func monthlyQuota(n int64, _ time.Duration) core.Limit { return core.Quota(n, core.Month) }

func headgate(name string, a algorithm) contender {
	return headgateVerb(name, a, allow)
}

func headgateVerb(name string, a algorithm, v verb) contender {
	return contender{name: "headgate/" + name, open: func(s setup) decider {
		return v(s.limiter(core.Config{}), a(s.limit, period))
	}}
}

// limiter returns a limiter on the setup's store, closed with its scope.
func (s setup) limiter(config core.Config) *core.Limiter {
	config.Redis = s.rdb
	l, err := core.New(config)
	s.check(err)
	s.closeLater(l)
	return l
}

func plainUlule(s setup) *limiter.Limiter { return ululeOn(s, s.rdb) }

func pipelinedUlule(s setup) *limiter.Limiter {
	pipeliner, err := s.rdb.AutoPipeline() // Closing rdb closes it.
	s.check(err)
	return ululeOn(s, pipeliner)
}

func ululeOn(s setup, client ululeredis.Client) *limiter.Limiter {
	store, err := ululeredis.NewStore(client)
	s.check(err)
	return limiter.New(store, limiter.Rate{Limit: s.limit, Period: period})
}

func ululeGet(newLimiter func(setup) *limiter.Limiter) func(setup) decider {
	return func(s setup) decider { return ululeVerb(newLimiter(s).Get) }
}

func ululeVerb(call func(context.Context, string) (limiter.Context, error)) decider {
	return func(ctx context.Context, key string) error {
		state, err := call(ctx, key)
		return outcome(!state.Reached, err)
	}
}

func openRedisRate(s setup) decider {
	l := redis_rate.NewLimiter(s.rdb)
	limit := redis_rate.Limit{Rate: int(s.limit), Burst: int(s.limit), Period: period}
	return func(ctx context.Context, key string) error {
		result, err := l.Allow(ctx, key, limit)
		return outcome(err == nil && result.Allowed > 0, err)
	}
}

func openGoLimiter(s setup) decider {
	store, err := memorystore.New(&memorystore.Config{Tokens: uint64(s.limit), Interval: period})
	s.check(err)
	s.Cleanup(func() { s.note(store.Close(context.Background())) })
	return func(ctx context.Context, key string) error {
		_, _, _, ok, err := store.Take(ctx, key)
		return outcome(ok, err)
	}
}

func openPing(s setup) decider {
	return func(ctx context.Context, _ string) error { return s.rdb.Ping(ctx).Err() }
}
