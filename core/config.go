package core

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/ledger"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
	"github.com/headgate/headgate/core/internal/refused"
	"github.com/headgate/headgate/core/internal/shortcut"
)

// Config configures a [Limiter]. Its zero value counts in this process.
type Config struct {
	// Redis is a client of any topology, on any options. Nil counts in this process.
	Redis redis.UniversalClient
	// Prefix starts every Redis key. It gains a colon if it ends without one. The default is "hg:".
	Prefix string
	// Timeout is the longest that a decision waits for Redis. The default is 250 ms.
	Timeout time.Duration
	// OnFailure decides when Redis does not. The default is [FailLocal].
	OnFailure FailurePolicy
	// Instances is how many processes share the limits. FailLocal learns each process's share of a caller
	// by itself; one that it has hardly seen gets this fraction of a limit, and at least 1. The default is 1.
	Instances int
	// MaxKeys caps the counters held in this process, at about 100 bytes each; a sliding log's entries and a
	// quota's previous period count toward that.
	// The least used of the rule that takes the most make way for new ones. The default is a million.
	MaxKeys int
	// Logger gets a line when Redis fails, and one when it is back. The default is slog.Default().
	Logger *slog.Logger
	// Hooks all run, in order.
	Hooks []Hooks
}

// New returns a limiter. It does no I/O, so a service starts while Redis is down.
func New(cfg Config) (*Limiter, error) { return newLimiter(cfg, nil) }

// newLimiter takes a clock to replace both stores', for tests.
func newLimiter(cfg Config, clock func() int64) (*Limiter, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("headgate: %w", err)
	}
	cfg.MaxKeys, cfg.Timeout = cmp.Or(cfg.MaxKeys, 1_000_000), cmp.Or(cfg.Timeout, 250*time.Millisecond)
	l := &Limiter{
		done:      make(chan struct{}),
		lines:     lines{waiting: map[algo.CounterID]*line{}},
		claims:    claims{counters: map[memstore.ID]*tally{}},
		local:     memstore.New(cfg.MaxKeys),
		clock:     clock,
		timeout:   cfg.Timeout,
		onFailure: cfg.OnFailure,
		logger:    cfg.Logger,
		hooks:     slices.Clone(cfg.Hooks),
		observed:  slices.ContainsFunc(cfg.Hooks, func(h Hooks) bool { return h.Decision != nil }),
	}
	l.local.Clock = clock
	l.local.Instances = cfg.Instances
	l.local.OnCrowded = func(rule string) {
		l.warn("a rule has more counters than fit in this process, so it gives up some of its own", rule)
	}
	if l.onFailure == nil {
		l.onFailure = FailLocal
	}
	if cfg.Redis != nil {
		l.redis = redisstore.New(redisstore.Config{
			Client:       cfg.Redis,
			Prefix:       redisstore.Prefix(cfg.Prefix),
			Timeout:      cfg.Timeout,
			Logger:       l.Logger,
			OnHealth:     l.onHealth,
			OnBatch:      l.onBatch,
			OnUnanswered: func() { l.ledger.AskAboutUnanswered() },
			Clock:        clock,
		})
		l.local.Clock = l.redis.Now
		l.prefetcher = shortcut.Prefetcher{
			Fetch:      l.fetchSlice,
			Refund:     l.refundSlice,
			Background: &l.background,
			Now:        l.now,
			Patience:   cfg.Timeout / slicePatience,
		}
		l.refused = refused.New(cfg.Redis, l.redis, redisstore.Prefix(cfg.Prefix), func(spec algo.Spec) string {
			return Limit{spec: spec}.String()
		})
		l.ledger = ledger.New(l.redis, l.local, cfg.MaxKeys, func(rule string) {
			l.warn("a rule owes Redis more than fits in this process, so some of its quota usage is lost", rule)
		})
	}
	return l, nil
}

func (cfg *Config) validate() error {
	client := reflect.ValueOf(cfg.Redis)
	switch {
	case client.Kind() == reflect.Pointer && client.IsNil():
		return fmt.Errorf("the Redis client is a nil %T; to count in this process, leave Config.Redis unset", cfg.Redis)
	case strings.ContainsAny(cfg.Prefix, "{}"):
		return fmt.Errorf("the prefix %q holds a brace, which would break Cluster's hash tags", cfg.Prefix)
	case cfg.Timeout != 0 && cfg.Timeout < time.Millisecond:
		return fmt.Errorf("the timeout is %v, and must be at least 1ms", cfg.Timeout)
	case cfg.Instances < 0:
		return errors.New("the number of instances is negative")
	case cfg.MaxKeys < 0:
		return errors.New("the cap on keys is negative")
	}
	return nil
}

// Logger returns the limiter's logger, for the layers above it.
func (l *Limiter) Logger() *slog.Logger {
	if l.logger == nil {
		return slog.Default()
	}
	return l.logger
}
