// Package redisstore counts in Redis. A call takes this way there and back:
//
//  1. Do makes a request for each group of its ops whose keys may go together (store.go, layout.go, request.go).
//  2. The request waits in the batcher of the node that holds those keys (node.go, topology.go).
//  3. A sender takes a flight of requests (sender.go). At first contact it tests the node (profile.go).
//  4. It packs the requests into runs, each of which is one execution of a script (pack.go, run.go).
//  5. It sends the runs as one pipeline. That is an attempt, and some errors lead to another (attempt.go, wire.go, lua/).
//  6. A run's reply holds the states that the script found, and Go works out the outcomes from those (reply.go).
//
// If the caller leaves after step 4, its ops are Unanswered. A late reply or the run's receipt then tells
// their Fate (unanswered.go, receipt.go).
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
)

const (
	// wakingPart of the timeout is kept back for waking the caller, which would otherwise return just after it.
	wakingPart = 64
	// reservedPart of the timeout is kept for a call's other requests, so that a node that hangs cannot use up all of it.
	reservedPart = 5
)

// Config is what a Store needs. Only the last three fields may be left out.
type Config struct {
	Client  redis.UniversalClient
	Prefix  string
	Timeout time.Duration
	Logger  func() *slog.Logger
	// OnHealth hears a node's breaker open, with the cause, and close, with nil.
	OnHealth func(node string, err error)
	// OnBatch hears how many requests are about to share a round trip.
	OnBatch func(calls int)
	// OnUnanswered hears that a call has Unanswered ops, so that [Store.ResolveUnanswered] gets called. It must not block.
	OnUnanswered func()
	// NoReceipts is for a tool that must leave nothing behind, and can do without a lost reply.
	NoReceipts bool
	// Clock replaces Redis's, for tests.
	Clock func() int64
}

// Store is the Redis store. It is open and then closed, and is safe for concurrent use.
// mu guards the fields below it. Nothing is sent or waited for while it is held.
type Store struct {
	cfg      Config
	patience time.Duration // how long a call may wait for Redis
	layout   atomic.Int32
	// root is the only node of a plain client. Under any other, it gets the keys whose server is not known.
	root       *node
	routed     atomic.Bool          // the client can tell each key's server
	timekeeper atomic.Pointer[node] // the first that answered
	unanswered runSet
	sweeps     background.Group
	closing    chan struct{}

	mu     sync.RWMutex
	nodes  map[string]*node // by address
	closed bool
}

// A request that fails with one of these has not run, and its caller makes it anew.
var (
	errResubmit = errors.New("headgate: the request must be made again")
	errOneKey   = errors.New("headgate: keys must go one at a time")
)

// New returns a store. It does no I/O.
func New(cfg Config) *Store {
	s := &Store{
		cfg:      cfg,
		patience: cfg.Timeout - cfg.Timeout/wakingPart,
		nodes:    map[string]*node{},
		closing:  make(chan struct{}),
	}
	scriptsFor(dialect{}) // now, so that the first call need not wait for it
	s.setUpRoot()
	return s
}

// Key returns the key of op's counter.
func (s *Store) Key(op *algo.Op) Key { return KeyOf(s.cfg.Prefix, op) }

// Do applies mode to ops within the timeout, and fills in their outcomes. A failure of Redis is in
// each op that it touched. The error is ctx's, or algo.ErrClosed.
//
// Keys that cannot go together are charged one group after another. So some ops may be Charged
// although a later one refused or failed, and the caller must give those back.
func (s *Store) Do(ctx context.Context, mode algo.Mode, ops []algo.Op) ([]Unanswered, error) {
	return s.DoAfter(ctx, 0, mode, ops)
}

// DoAfter is Do for a call that has waited for part of the timeout already.
func (s *Store) DoAfter(ctx context.Context, waited time.Duration, mode algo.Mode, ops []algo.Op) ([]Unanswered, error) {
	keys := make([]Key, 0, 4) // on the stack, for a usual call
	for i := range ops {
		keys = append(keys, s.Key(&ops[i]))
	}
	return s.do(ctx, mode, ops, keys, s.patience-waited)
}

// DoAt is Do for one op whose key is given in place of its name and caller. It returns the op's error too.
func (s *Store) DoAt(ctx context.Context, mode algo.Mode, key Key, op *algo.Op) ([]Unanswered, error) {
	ops := []algo.Op{*op}
	unanswered, err := s.do(ctx, mode, ops, []Key{key}, s.patience)
	op.Outcome = ops[0].Outcome
	return unanswered, cmp.Or(err, op.Err)
}

// do sends the ops one group at a time, all within timeLeft.
func (s *Store) do(ctx context.Context, mode algo.Mode, ops []algo.Op, keys []Key, timeLeft time.Duration) (unanswered []Unanswered, err error) {
	t := terms{mode: mode}
	todo := make([]int, 0, 4)
	for i := range ops {
		todo = append(todo, i)
	}
	var sweeps []<-chan struct{}
	for len(todo) > 0 {
		group, rest := s.layoutFor(t).nextGroup(todo, ops, keys)
		allowed := timeLeft
		if reserve := s.patience / reservedPart; len(rest) > 0 && timeLeft > 2*reserve {
			allowed -= reserve
		}
		r := newRequest(t, group, ops, keys)
		waited, cause := s.nodeFor(keys[group[0]].Text).submit(ctx, r, allowed)
		timeLeft -= waited

		switch {
		case cause == nil:
			for at, i := range group {
				ops[i].Outcome = r.ops[at].Outcome
				if t.mode == algo.Take && !ops[i].Fits && !ops[i].Shadow {
					t.mode = algo.Peek // the call is refused, so the other groups only give their figures
				}
			}
			sweeps = append(sweeps, r.sweeps...)
			r.recycle()
		case errors.Is(cause, errResubmit):
			continue
		case errors.Is(cause, errOneKey):
			t.oneKey = true
			continue
		default:
			unanswered = append(unanswered, s.unansweredOps(r, group)...)
			if errors.Is(cause, algo.ErrClosed) || errors.Is(cause, ctx.Err()) {
				return unanswered, cause
			}
			for _, i := range group {
				ops[i].Outcome = algo.Outcome{Err: cause}
			}
		}
		todo = rest
	}
	if len(sweeps) > 0 {
		awaitSweeps(sweeps, timeLeft)
	}
	return unanswered, nil
}

// Now estimates Redis's clock. Of several nodes, it goes by the first that answered.
func (s *Store) Now() int64 {
	if s.cfg.Clock != nil {
		return s.cfg.Clock()
	}
	return cmp.Or(s.timekeeper.Load(), s.root).clock.now()
}

// Close lets the sweeps and calls under way finish or time out, and stops the store's goroutines.
func (s *Store) Close() {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.closing)
	}
	s.mu.Unlock()
	s.sweeps.Wait(s.cfg.Timeout)

	var closing sync.WaitGroup
	closing.Go(s.root.batcher.Close)
	for _, n := range s.nodes { // a closed store adds none
		closing.Go(n.batcher.Close)
	}
	closing.Wait()
}
