// Package inspect looks into the Redis behind a [core.Limiter]: it lists and changes counters, lists recent refusals
// and closed periods, and checks that the server is fit for them. It is what the headgate command is made of.
//
// Every figure comes from the limiter's own script and Redis's clock. There is no failure policy: if Redis fails, so
// does the call.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// timeout is long, since no request waits for an operator's question.
const timeout = 5 * time.Second

// Inspector reads the counters under one prefix. It is safe for concurrent use.
type Inspector struct {
	client redis.UniversalClient
	prefix string
	store  *redisstore.Store
	// limiter checks the client and the prefix, and starts a quota's period, which takes a calendar.
	limiter *core.Limiter
}

// New takes the Redis and Prefix of a [core.Config]. It does no I/O.
func New(client redis.UniversalClient, prefix string) (*Inspector, error) {
	if client == nil {
		return nil, errors.New("headgate: there is no Redis client to inspect")
	}
	limiter, err := core.New(core.Config{Redis: client, Prefix: prefix, Timeout: timeout, OnFailure: core.FailClosed})
	if err != nil {
		return nil, err
	}
	quiet := slog.New(slog.DiscardHandler)
	prefix = redisstore.Prefix(prefix)
	return &Inspector{client, prefix, redisstore.New(redisstore.Config{
		Client:     client,
		Prefix:     prefix,
		Timeout:    timeout,
		Logger:     func() *slog.Logger { return quiet },
		OnHealth:   func(string, error) {},
		OnBatch:    func(int) {},
		NoReceipts: true,
	}), limiter}, nil
}

// Close stops the inspector's goroutines. It leaves the Redis client open.
func (in *Inspector) Close() {
	in.store.Close()
	in.limiter.Close()
}

// Read returns the counter of each check, used or not, without a scan. An unlimited check has none.
func (in *Inspector) Read(ctx context.Context, checks ...core.Check) ([]Counter, error) {
	var counters []Counter
	for _, check := range checks {
		if err := check.Limit.Validate(); err != nil {
			return nil, fmt.Errorf("headgate: check %q: %w", check.Name, err)
		}
		if kind := check.Limit.Kind(); kind != 0 {
			c := Counter{Name: check.Name, Key: check.Key, Algorithm: algorithms[kind], Limit: check.Limit}
			_, c.Period = check.Limit.Rate()
			c.RedisKey = in.store.Key(&algo.Op{Name: c.Name, Key: c.Key, Spec: c.spec()}).Text
			counters = append(counters, c)
		}
	}
	return in.peek(ctx, counters)
}

// peek fills in the counters' figures, and returns them.
func (in *Inspector) peek(ctx context.Context, counters []Counter) ([]Counter, error) {
	ops, err := in.apply(ctx, algo.Peek, 1, counters)
	if err != nil {
		return nil, err
	}
	for i := range counters {
		counters[i].setFigures(&ops[i])
	}
	return counters, nil
}

// workers is how many counters are asked for at once. They share round trips, and fill about one run of the script.
const workers = 250

// apply does mode to each counter on its own, and returns Redis's answers.
func (in *Inspector) apply(ctx context.Context, mode algo.Mode, amount int64, counters []Counter) ([]algo.Op, error) {
	ops := make([]algo.Op, len(counters))
	errs := make([]error, min(len(counters), workers))
	var group sync.WaitGroup
	for worker := range errs {
		group.Go(func() {
			for i := worker; i < len(ops) && errs[worker] == nil; i += workers {
				c := &counters[i]
				ops[i] = algo.Op{Spec: c.spec(), Cost: amount}
				if amount < 0 && c.Limit != (core.Limit{}) {
					// A credit lifts a lockout only under a spec that has one. Its length plays no part.
					ops[i].Lockout = 1
				}
				tag, _ := in.cutTag(c.RedisKey)
				_, errs[worker] = in.store.DoAt(ctx, mode, redisstore.Key{Text: c.RedisKey, Tag: tag}, &ops[i])
			}
		})
	}
	group.Wait()
	return ops, in.explain(cmp.Or(errs...))
}

// explain adds the remedy to an error.
func (in *Inspector) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; %s", err, redisstore.Remedy(err, in.prefix))
}
