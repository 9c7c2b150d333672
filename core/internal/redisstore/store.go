// Package redisstore counts in Redis by group commit: the calls that are
// waiting for a node go out together, as one script call where keys allow it.
//
// Do splits a call among nodes (this file), a lane queues calls for one node,
// its workers send them (send.go, wire.go), and its breaker watches the node.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// Config is what a Store needs. Only Clock may be nil.
type Config struct {
	Client  redis.UniversalClient
	Prefix  string
	Timeout time.Duration
	Logger  func() *slog.Logger
	// OnHealth hears a node's breaker open, with the cause, and close, with nil.
	OnHealth func(node string, err error)
	OnBatch  func(calls int)
	// Clock replaces Redis's, for tests.
	Clock func() int64
}

// Store is the Redis store.
type Store struct {
	cfg      Config
	base     time.Time
	patience time.Duration // the timeout, less room for a timer that fires late
	grain    atomic.Int32
	root     *lane       // the only lane of a plain client
	routed   atomic.Bool // nodes have lanes of their own
	lanes    sync.Map    // node address -> *lane
	closed   atomic.Bool
	workers  sync.WaitGroup
}

// A lane sends these back for Do to try again; nothing has run.
var (
	errRegroup = errors.New("headgate: the server's layout changed")
	errSolo    = errors.New("headgate: keys must go one at a time")
)

func sentBack(err error) bool {
	return err != nil && (errors.Is(err, errRegroup) || errors.Is(err, errSolo))
}

// New returns a store. It does no I/O.
func New(cfg Config) *Store {
	s := &Store{cfg: cfg, base: time.Now(), patience: cfg.Timeout - cfg.Timeout/64}
	s.root = newLane(s, s.survey())
	return s
}

// elapsed is the monotonic clock of deadlines.
func (s *Store) elapsed() time.Duration { return time.Since(s.base) }

// Do applies mode to ops within the timeout, and fills in their outcomes: a
// failure of Redis is in each op that it touched. The error is ctx's, or algo.ErrClosed.
func (s *Store) Do(ctx context.Context, mode algo.Mode, ops []algo.Op) error {
	return s.start(ctx, mode, ops, s.patience)
}

// GiveBack sends refunds, and does not wait for them. One that fails leaves its counter under the limit.
func (s *Store) GiveBack(ops []algo.Op) {
	_ = s.start(context.Background(), algo.Settle, ops, 0)
}

func (s *Store) start(ctx context.Context, mode algo.Mode, ops []algo.Op, wait time.Duration) error {
	keys, now := s.counters(ops, make([]counter, 0, 4)), s.elapsed()
	return s.run(ctx, job{mode: mode, start: now, until: now + wait}, ops, keys)
}

func (s *Store) counters(ops []algo.Op, keys []counter) []counter {
	for i := range ops {
		keys = append(keys, counterOf(s.cfg.Prefix, &ops[i]))
	}
	return keys
}

// job is the terms on which some ops are sent.
type job struct {
	mode         algo.Mode
	solo         bool // one key to a script call, and no receipt
	start, until time.Duration
}

func (s *Store) run(ctx context.Context, j job, ops []algo.Op, keys []counter) error {
	for {
		g := s.grainFor(j.solo)
		if !g.joins(keys) {
			return s.apart(ctx, j, g, ops, keys)
		}
		err := s.laneFor(keys[0].key).submit(ctx, j, ops, keys)
		if !sentBack(err) {
			return err
		}
		j.solo, j.start = j.solo || errors.Is(err, errSolo), s.elapsed()
	}
}

// apart runs a call whose keys cannot share a script call. It charges group
// after group, and gives back what it took if a later one refuses. The largest
// allowance goes last: it is the one that others share.
func (s *Store) apart(ctx context.Context, j job, g grain, ops []algo.Op, keys []counter) error {
	groups := g.split(keys)
	size := func(group []int) (n int64) {
		for _, i := range group {
			n = max(n, ops[i].Cap)
		}
		return n
	}
	slices.SortStableFunc(groups, func(a, b []int) int { return cmp.Compare(size(a), size(b)) })

	var err error
	var taken []algo.Op
	var takenKeys []counter
	step := j
	for n, group := range groups {
		part, partKeys := make([]algo.Op, len(group)), make([]counter, len(group))
		for at, i := range group {
			part[at], partKeys[at] = ops[i], keys[i]
		}
		// A share of the time each, so that a node that hangs leaves some for the others.
		step.start = s.elapsed()
		step.until = step.start + (j.until-step.start)/time.Duration(len(groups)-n)
		if err = s.run(ctx, step, part, partKeys); err != nil {
			break
		}
		for at, i := range group {
			op := &part[at]
			ops[i].Outcome = op.Outcome
			if j.mode != algo.Take || op.Err != nil {
				continue
			}
			if op.Charged {
				taken, takenKeys = append(taken, op.Refund()), append(takenKeys, keys[i])
			} else if !op.Fits && !op.Shadow {
				step.mode = algo.Peek
			}
		}
	}
	if len(taken) == 0 || (err == nil && step.mode == algo.Take) {
		return err
	}
	back := job{mode: algo.Settle, solo: j.solo, start: s.elapsed(), until: j.until}
	_ = s.run(context.WithoutCancel(ctx), back, taken, takenKeys) // a failure leaves it under the limit
	for i := range ops {
		ops[i].Uncharge()
	}
	return err
}

// Close lets the calls under way finish or time out, and stops the workers.
func (s *Store) Close() {
	s.closed.Store(true)
	lanes := []*lane{s.root}
	s.lanes.Range(func(_, l any) bool {
		lanes = append(lanes, l.(*lane))
		return true
	})
	for _, l := range lanes {
		l.close()
	}
	// A worker that is stuck in the client's own, longer timeout ends with that.
	stopped := make(chan struct{})
	go func() {
		s.workers.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(2 * s.cfg.Timeout):
	}
}
