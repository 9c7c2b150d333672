package redisstore

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/batcher"
)

const (
	// maxAttempts is enough to use up a pool of dead connections.
	maxAttempts = 24
	// After idleTime a connection may have been closed unnoticed, so every run gets a receipt and can be sent again.
	idleTime = 50 * time.Millisecond
	// After longIdleTime a firewall may have dropped it without a word. So the first shortAttempts
	// give up after a fifth of the timeout, and move on to another connection.
	longIdleTime  = time.Second
	shortAttempts = 3
)

// sender sends one node's flights, one at a time.
type sender struct {
	node      *node
	plan      plan
	lastReply time.Time
	// A sender's receipts share a name, and differ in their serial, so that each replaces the last.
	name   string
	serial uint64

	ctx    context.Context
	cancel context.CancelFunc
}

func newSender(n *node) *sender {
	s := &sender{node: n}
	s.rename()
	return s
}

func (s *sender) rename() { s.name = ":r" + rand.Text()[:13] }

// Send answers the flight's requests, or probes the node if there are none.
func (s *sender) Send(ctx context.Context, f *batcher.Flight[*request]) error {
	n, store := s.node, s.node.store
	ctx = s.flightContext(ctx)
	if len(f.Calls) == 0 {
		return n.probe(ctx)
	}
	p, err := n.prepare(ctx, f.Calls)
	if err != nil {
		refuseIf(f.Calls, err, func(*request) bool { return true })
		if errors.Is(err, errAgain) {
			return batcher.ErrNotSent
		}
		return err
	}
	refused := p.setsErr != nil && refuseIf(f.Calls, p.setsErr, (*request).writesSet)
	runs := s.plan.pack(f.Calls, p.layout)
	if len(runs) == 0 && refused {
		return batcher.Refusal{Cause: p.setsErr}
	} else if len(runs) == 0 {
		return batcher.ErrNotSent
	}
	calls := 0
	for _, r := range runs {
		calls += len(r.requests)
	}
	store.cfg.OnBatch(calls)

	s.giveReceipts(runs, p.layout)
	err = s.persist(ctx, f, p, slices.Clone(runs))
	for _, r := range runs {
		if r.isDoneWith() {
			r.recycle()
		} else {
			s.rename()
		}
	}
	if err != nil {
		store.reloadSlots()
	}
	return err
}

// flightContext returns a context that ends after one to two times longestFlight. Flights share it,
// because a timer for each would add a tenth to a small one.
func (s *sender) flightContext(parent context.Context) context.Context {
	least := s.node.store.longestFlight()
	if s.ctx != nil {
		if deadline, _ := s.ctx.Deadline(); time.Until(deadline) > least {
			return s.ctx
		}
		s.cancel()
	}
	s.ctx, s.cancel = context.WithTimeout(parent, 2*least)
	return s.ctx
}

// longestFlight lets a connection finish opening, token fetch included, long after its callers have gone.
func (s *Store) longestFlight() time.Duration { return max(5*time.Second, 2*s.cfg.Timeout) }

// giveReceipts picks the runs for which a lost reply is costly or likely. A receipt for
// every run would triple what Redis replicates.
func (s *sender) giveReceipts(runs []*run, l layout) {
	cfg := &s.node.store.cfg
	now := time.Now()
	idle := now.Sub(s.lastReply) > idleTime
	s.serial++
	for _, r := range runs {
		if !r.writes || r.solo || cfg.NoReceipts || (!r.quota && !r.slots && !idle) {
			continue
		}
		key, ttl := r.counters[0].key, algo.LeaseTime*time.Microsecond
		if r.quota {
			ttl = time.Minute
		}
		if l == anyKeys {
			// Here a sender needs only a few receipts, so they can outlast a long outage.
			key, ttl = cfg.Prefix+"{%%}", time.Hour
		}
		key += s.name + strconv.Itoa(int(r.script)) + strconv.Itoa(r.ordinal)
		ttl += 2 * cfg.Timeout
		r.mu.Lock()
		r.receipt = receipt{key: key, id: string(binary.BigEndian.AppendUint64(nil, s.serial)), ttl: ttl, expires: now.Add(ttl)}
		r.mu.Unlock()
	}
}

// persist sends runs until each is answered or has failed. It returns an error if Redis answered none.
func (s *sender) persist(ctx context.Context, f *batcher.Flight[*request], p *profile, runs []*run) (failure error) {
	n := s.node
	served := false
	timeLeft := f.TimeLeft()
	for attempt := 1; len(runs) > 0; attempt++ {
		sentAt := time.Now()
		s.exchange(ctx, s.clientFor(attempt, sentAt), p, runs, timeLeft)
		timeLeft = f.TimeLeft()
		runs = slices.DeleteFunc(runs, func(r *run) bool {
			again, err := s.receive(r, p, sentAt)
			if again && attempt < maxAttempts && timeLeft > 0 {
				return false
			}
			switch {
			case err == nil:
				served = true
			case errors.Is(err, errAgain), errors.Is(err, errSolo), errors.Is(err, n.errTimeout):
				served = true
				r.fail(err)
			default:
				failure = n.wrap(err)
				r.fail(failure)
			}
			return true
		})
		if served {
			s.lastReply = time.Now()
			n.roundTrip.Store(int64(s.lastReply.Sub(sentAt)))
		}
	}
	if served {
		return nil
	}
	return failure
}

// clientFor returns the client for an attempt. On a link that is known to be quick, the
// first attempts after a long pause are short.
func (s *sender) clientFor(attempt int, now time.Time) redis.UniversalClient {
	store := s.node.store
	short := store.cfg.Timeout / 5
	roundTrip := time.Duration(s.node.roundTrip.Load())
	// A sender that has had no reply yet is opening a connection, and must be left to finish.
	longIdle := !s.lastReply.IsZero() && now.Sub(s.lastReply) > longIdleTime
	if longIdle && attempt <= shortAttempts && roundTrip < short/4 {
		return store.clientWithin(short)
	}
	return store.clientWithin(store.longestFlight())
}

// clientWithin returns the user's client, or a clone on the same pool if that would wait for a
// reply for longer than limit. go-redis has no such clone of a Cluster or a Ring.
func (s *Store) clientWithin(limit time.Duration) redis.UniversalClient {
	c, ok := s.cfg.Client.(*redis.Client)
	if !ok {
		return s.cfg.Client
	}
	// Here 0 means no timeout, and a negative one marks connections that take no deadlines.
	if own := c.Options().ReadTimeout; own == 0 || own > limit {
		return c.WithTimeout(limit)
	}
	return c
}
