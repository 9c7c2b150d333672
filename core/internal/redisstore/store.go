// Package redisstore counts in Redis. docs/architecture.md follows a call through it.
//
// Do turns a call into one request for each group of keys that may go together (this file). A node's
// batcher queues the requests (node.go). A sender packs those of a flight into runs of a script
// (plan.go), sends the runs as one pipeline (sender.go, attempt.go), and works out the answers (reply.go).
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

// Config is what a Store needs. Only the last three fields may be left out.
type Config struct {
	Client  redis.UniversalClient
	Prefix  string
	Timeout time.Duration
	Logger  func() *slog.Logger
	// OnHealth hears a node's breaker open, with the cause, and close, with nil.
	OnHealth func(node string, err error)
	OnBatch  func(calls int)
	// OnDoubt hears that a call has Unanswered ops, so that [Store.Recover] gets called. It must not block.
	OnDoubt func()
	// NoReceipts is for a tool that must leave nothing behind, and can do without a lost reply.
	NoReceipts bool
	// Clock replaces Redis's, for tests.
	Clock func() int64
}

// Store is the Redis store. It is safe for concurrent use.
type Store struct {
	cfg        Config
	patience   time.Duration // the timeout, less room for a timer that fires late
	layout     atomic.Int32
	root       *node       // the only node of a plain client
	routed     atomic.Bool // each server is a node of its own
	doubts     doubts
	timekeeper atomic.Pointer[node]

	sweeps    background.Group
	closing   chan struct{}
	closeOnce sync.Once

	mu     sync.RWMutex
	nodes  map[string]*node // by address
	closed bool
}

// A request that ends with one of these has not run, and is to be made again.
var (
	errAgain = errors.New("headgate: the request must be made again")
	errSolo  = errors.New("headgate: keys must go one at a time")
)

// New returns a store. It does no I/O.
func New(cfg Config) *Store {
	s := &Store{cfg: cfg, patience: cfg.Timeout - cfg.Timeout/64, nodes: map[string]*node{}, closing: make(chan struct{})}
	scriptsFor(dialect{}) // now, so that the first call need not wait for it
	s.root = newNode(s, s.survey())
	return s
}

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
	keys := make([]Key, 0, 4)
	for i := range ops {
		keys = append(keys, s.Key(&ops[i]))
	}
	return s.do(ctx, terms{mode: mode}, ops, keys, s.patience-waited)
}

// Key returns the key of op's counter.
func (s *Store) Key(op *algo.Op) Key { return KeyOf(s.cfg.Prefix, op) }

// DoAt is Do for one op whose key is given in place of its name and caller. It returns the op's error too.
func (s *Store) DoAt(ctx context.Context, mode algo.Mode, key Key, op *algo.Op) ([]Unanswered, error) {
	ops := []algo.Op{*op}
	unanswered, err := s.do(ctx, terms{mode: mode}, ops, []Key{key}, s.patience)
	op.Outcome = ops[0].Outcome
	return unanswered, cmp.Or(err, op.Err)
}

func (s *Store) do(ctx context.Context, t terms, ops []algo.Op, keys []Key, patience time.Duration) (unanswered []Unanswered, err error) {
	todo := make([]int, 0, 4)
	for i := range ops {
		todo = append(todo, i)
	}
	var sweeps []<-chan struct{}
	for len(todo) > 0 {
		group, rest := s.layoutFor(t.solo).nextGroup(todo, ops, keys)
		r := newRequest(t, group, ops, keys)
		allowed := patience
		if reserve := s.patience / 5; len(rest) > 0 && patience > 2*reserve {
			allowed -= reserve // so that a node that hangs leaves some time for the others
		}
		waited, cause := s.nodeFor(keys[group[0]].Text).submit(ctx, r, allowed)
		patience -= waited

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
		case errors.Is(cause, errAgain):
			continue
		case errors.Is(cause, errSolo):
			t.solo = true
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
		giveUpAt := time.Now().Add(patience)
		for _, swept := range sweeps {
			background.Await(swept, time.Until(giveUpAt))
		}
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

// Close lets the calls under way finish or time out, and stops the store's goroutines.
func (s *Store) Close() {
	s.closeOnce.Do(func() { close(s.closing) })
	s.sweeps.Wait(s.cfg.Timeout)

	var closing sync.WaitGroup
	closing.Go(s.root.batcher.Close)
	s.mu.Lock()
	s.closed = true
	for _, n := range s.nodes {
		closing.Go(n.batcher.Close)
	}
	s.mu.Unlock()
	closing.Wait()
}
