// Package inspect looks into the Redis behind a [core.Limiter]: it lists and clears counters, and checks that the
// server is fit for them. It is what the headgate command is made of.
//
// Every figure comes from the limiter's own script and Redis's clock. There is no failure policy: if Redis fails, so
// does the call.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
}

// New takes the Redis and Prefix of a [core.Config]. It does no I/O.
func New(client redis.UniversalClient, prefix string) (*Inspector, error) {
	if client == nil {
		return nil, errors.New("headgate: there is no Redis client to inspect")
	}
	limiter, err := core.New(core.Config{Redis: client, Prefix: prefix}) // for its checks of both
	if err != nil {
		return nil, err
	}
	defer limiter.Close()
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
	})}, nil
}

// Close stops the inspector's goroutines. It leaves the Redis client open.
func (in *Inspector) Close() { in.store.Close() }

// Query picks counters. Its zero value picks all, and knows no limits.
type Query struct {
	// Name and Keys are as in [core.Check]; left empty, any will do. A key may also be a hashed [Counter]'s.
	Name string
	Keys []string
	// Limits returns the limits that a caller may be under. A counter is judged by the one that has its algorithm and
	// period, and by none if several differ.
	Limits func(name, key string) []core.Limit
	// Progress hears after each step about how many of Redis's keys have been looked at.
	Progress func(keys int64)
}

// Scan calls visit for each counter that is in use or locked out, on every master. It works in steps of a few hundred
// keys and remembers none, so as with Redis's SCAN a counter may be visited twice. It needs the ACL right +scan.
func (in *Inspector) Scan(ctx context.Context, q Query, visit func(Counter)) error {
	var total int64
	var ops []algo.Op
	var limits []core.Limit
	return in.scanKeys(ctx, q.Name, q.Keys, func(found []stored, looked int) error {
		ops, limits = ops[:0], limits[:0]
		for i := range found {
			var candidates []core.Limit
			if q.Limits != nil {
				candidates = q.Limits(found[i].Name, found[i].Key)
			}
			limit, spec := pick(&found[i], candidates)
			ops, limits = append(ops, algo.Op{Spec: spec, Cost: 1}), append(limits, limit)
		}
		if err := in.each(ctx, algo.Peek, found, ops); err != nil {
			return err
		}
		for i := range found {
			if c := describe(&found[i], limits[i], &ops[i]); c.Used > 0 || c.LockedOut {
				visit(c)
			}
		}
		if total += int64(looked); q.Progress != nil {
			q.Progress(total)
		}
		return ctx.Err()
	})
}

// Read returns the counter of each check, used or not, without a scan. An unlimited check has none.
func (in *Inspector) Read(ctx context.Context, checks ...core.Check) ([]Counter, error) {
	var found []stored
	var ops []algo.Op
	var limits []core.Limit
	for _, check := range checks {
		if err := check.Limit.Validate(); err != nil {
			return nil, fmt.Errorf("headgate: check %q: %w", check.Name, err)
		}
		if op := (algo.Op{Name: check.Name, Key: check.Key, Spec: specOf(check.Limit), Cost: 1}); op.Kind != 0 {
			found, ops, limits = append(found, in.locate(&op)), append(ops, op), append(limits, check.Limit)
		}
	}
	if err := in.each(ctx, algo.Peek, found, ops); err != nil {
		return nil, err
	}
	counters := make([]Counter, len(ops))
	for i := range ops {
		counters[i] = describe(&found[i], limits[i], &ops[i])
	}
	return counters, nil
}

// Reset makes the counters' allowances whole, and lifts their lockouts. After an error, some may have been reset.
func (in *Inspector) Reset(ctx context.Context, counters ...Counter) error {
	found, ops := make([]stored, len(counters)), make([]algo.Op, len(counters))
	for i, c := range counters {
		var ok bool
		if found[i], ok = in.parse(c.RedisKey); !ok {
			return fmt.Errorf("headgate: %q is no counter under this prefix", c.RedisKey)
		}
		ops[i] = algo.Op{Spec: unknownLimit(&found[i]), Cost: 1}
	}
	return in.each(ctx, algo.Reset, found, ops)
}
