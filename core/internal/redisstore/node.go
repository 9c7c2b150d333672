package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/batcher"
)

// node is one Redis server, or a proxy, and what is known of it. Its callers and senders share it through its atomic fields.
// A sender holds testing while it tests the node for its flight. Callers and probes never take that lock.
type node struct {
	store      *Store
	addr       string
	batcher    *batcher.Batcher[*request]
	clock      serverClock
	errTimeout error

	testing sync.Mutex
	profile atomic.Pointer[profile] // nil before first contact
	// lastTag is the hash tag of a recent request, by which a probe finds its way here. The root node has none.
	lastTag   atomic.Pointer[string]
	roundTrip atomic.Int64 // of the latest attempt that was answered, as a time.Duration
}

func newNode(s *Store, addr string) *node {
	n := &node{store: s, addr: addr, clock: serverClock{base: time.Now()}}
	n.clock.offset.Store(n.clock.base.UnixMicro())
	n.errTimeout = fmt.Errorf("headgate: redis at %s: %w of %v", addr, batcher.ErrTimeout, s.cfg.Timeout)
	n.batcher = batcher.New(batcher.Config[*request]{
		Timeout:   s.patience,
		NewSender: func() batcher.Sender[*request] { return newSender(n) },
		Notify:    n.report,
	})
	return n
}

// scratchKey returns a new key for a test of the node.
func (n *node) scratchKey() string {
	if tag := n.lastTag.Load(); tag != nil {
		return scratchKey(n.store.cfg.Prefix, *tag)
	}
	// Behind a proxy, one tag for good could be that of a shard which is down.
	return scratchKey(n.store.cfg.Prefix, rand.Text())
}

// submit sends r, and waits for up to patience. It returns nil if r was answered.
func (n *node) submit(ctx context.Context, r *request, patience time.Duration) (waited time.Duration, err error) {
	left, waitErr := n.batcher.Do(ctx, r, r.work(), patience)
	if waitErr == nil {
		// Its flight is over, so r is too, unless another sender is concluding it from its receipt just now.
		return patience - left, r.leave(n.errTimeout)
	}
	r.leftEarly = true
	return patience - left, r.leave(n.translate(waitErr))
}

// translate turns the batcher's errors into those that users see.
func (n *node) translate(err error) error {
	switch {
	case errors.Is(err, batcher.ErrTimeout):
		return n.errTimeout
	case errors.Is(err, batcher.ErrOverloaded):
		return algo.ErrOverloaded
	case errors.Is(err, batcher.ErrClosed):
		return algo.ErrClosed
	default:
		return err
	}
}

// wrap names the node in an error of the client's.
func (n *node) wrap(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		// A caller must not take our context for its own.
		err = errors.New(err.Error())
	}
	return fmt.Errorf("headgate: redis at %s: %w", n.addr, err)
}

// report logs an event, or passes it to the Health hook.
func (n *node) report(e batcher.Event) {
	cfg := &n.store.cfg
	cause := n.translate(e.Cause)
	switch e.Kind {
	case batcher.BreakerOpened:
		n.store.reloadSlots()
		cfg.OnHealth(n.addr, cause)
	case batcher.BreakerClosed:
		cfg.OnHealth(n.addr, nil)
	case batcher.OutageBegan:
		cfg.Logger().Error("headgate: Redis is failing, so the failure policy decides",
			"node", n.addr, "cause", errors.Unwrap(cause), "fix", Remedy(cause, cfg.Prefix))
	case batcher.OutageEnded:
		if other := n.store.nodeFor(n.scratchKey()); other != n && n != n.store.root {
			cfg.Logger().Info("headgate: Redis is back, on another node", "node", other.addr, "in place of", n.addr)
		} else {
			cfg.Logger().Info("headgate: Redis is back", "node", n.addr)
		}
	case batcher.ShortOutage:
		cfg.Logger().Error("headgate: Redis is back after a moment in which the failure policy decided",
			"node", n.addr, "cause", errors.Unwrap(cause), "fix", Remedy(cause, cfg.Prefix))
	case batcher.Overloaded:
		cfg.Logger().Error("headgate: Redis is overloaded, so the failure policy decides the calls that it cannot serve in time",
			"node", n.addr, "fix", Remedy(cause, cfg.Prefix))
	}
}

// serverClock estimates a node's clock, in microseconds, from ours and its replies.
type serverClock struct {
	base   time.Time
	offset atomic.Int64 // the node's time at base
}

func (c *serverClock) now() int64 { return time.Since(c.base).Microseconds() + c.offset.Load() }

// correct takes a reading that the node made between sentAt and now. An estimate that agrees with it stays.
// Otherwise it takes the latest time that does, or a process that is slow to read replies would send deadlines that have passed.
func (c *serverClock) correct(reading int64, sentAt time.Time) {
	least := reading - time.Since(c.base).Microseconds()
	most := reading - sentAt.Sub(c.base).Microseconds()
	if offset := c.offset.Load(); offset < least || offset > most {
		c.offset.Store(most)
	}
}
