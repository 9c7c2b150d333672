package redisstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/batcher"
)

const (
	// maxAttempts is enough to use up a pool of dead connections.
	maxAttempts = 24
	// After longIdleTime a firewall may have dropped a connection without a word. So the first shortAttempts
	// give up after shortPart of the timeout, and move on to another connection. That leaves time for a full one.
	longIdleTime  = time.Second
	shortAttempts = 3
	shortPart     = 5
	// A short attempt must have time for leastTrips round trips, or it would give up on connections that work.
	leastTrips = 4
	// openingTime lets a connection finish opening, token fetch included, long after its callers have gone.
	openingTime = 5 * time.Second
)

// sender sends one node's flights, one at a time. Each of the batcher's goroutines has its own, so it needs no lock.
type sender struct {
	node        *node
	packer      packer
	lastReply   time.Time
	receiptName string
	flights     uint64 // so far; it is the ID of this flight's receipts

	ctx    context.Context // see flightContext
	cancel context.CancelFunc
}

func newSender(n *node) *sender { return &sender{node: n, receiptName: newReceiptName()} }

// Send answers or fails each of the flight's requests. The error is for the breaker.
func (s *sender) Send(ctx context.Context, f *batcher.Flight[*request]) error {
	n := s.node
	ctx = s.flightContext(ctx)
	switch {
	case n.isClusterRoot():
		return n.reroute(ctx, f.Calls)
	case f.IsProbe():
		return n.probe(ctx)
	}
	p, err := n.profileFor(ctx, f.Calls)
	if err != nil {
		failAll(f.Calls, err)
		return err
	}
	rejected := p.setsErr != nil && failIf(f.Calls, p.setsErr, (*request).writesSet)
	runs := s.packer.pack(f.Calls, p.layout)
	switch {
	case len(runs) > 0:
		return s.sendRuns(ctx, f, p, runs)
	case rejected:
		return batcher.Rejection{Cause: p.setsErr}
	default:
		return batcher.ErrNotSent
	}
}

// sendRuns sees a flight's runs through, and tidies up after them.
func (s *sender) sendRuns(ctx context.Context, f *batcher.Flight[*request], p *profile, runs []*run) error {
	store := s.node.store
	requests := 0
	for _, r := range runs {
		requests += len(r.requests)
	}
	store.cfg.OnBatch(requests)

	s.giveReceipts(runs, p.layout)
	err := s.attemptUntilDone(ctx, f, p, slices.Clone(runs))
	for _, r := range runs {
		if r.isDoneWith() {
			r.recycle()
		} else {
			s.receiptName = newReceiptName() // r's receipt is still needed, so the next flight must not replace it
		}
	}
	if err != nil {
		store.reloadSlots()
	}
	return err
}

// attemptUntilDone sends runs until each is answered or has failed. It returns an error if Redis served none.
func (s *sender) attemptUntilDone(ctx context.Context, f *batcher.Flight[*request], p *profile, runs []*run) (failure error) {
	n := s.node
	served := false
	timeLeft := f.TimeLeft()
	for attempts := 1; len(runs) > 0; attempts++ {
		sentAt := time.Now()
		s.attempt(ctx, s.clientFor(attempts, sentAt), p, runs, timeLeft)
		timeLeft = f.TimeLeft()
		pending := runs[:0]
		for _, r := range runs {
			switch again, err := s.receive(r, p, sentAt); {
			case err == nil:
				served = true
			case again && attempts < maxAttempts && timeLeft > 0:
				pending = append(pending, r)
			case errors.Is(err, errResubmit), errors.Is(err, errOneKey), errors.Is(err, n.errTimeout):
				served = true // each comes from a reply, so the server works: here a timeout is the script's word that it ran too late
				r.fail(err)
			case redis.IsTryAgainError(err):
				served = true // one slot is migrating, and the others work
				r.fail(n.wrap(err))
			default:
				failure = n.wrap(err)
				r.fail(failure)
			}
		}
		runs = pending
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

// longestFlight is how long a sender waits for Redis, whether or not its callers do.
func (s *Store) longestFlight() time.Duration { return max(openingTime, 2*s.cfg.Timeout) }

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

// clientFor returns the client for a flight's nth attempt. On a link that is known to be quick, the
// first attempts after a long pause are short.
func (s *sender) clientFor(nth int, now time.Time) redis.UniversalClient {
	store := s.node.store
	short := store.cfg.Timeout / shortPart
	quick := time.Duration(s.node.roundTrip.Load()) < short/leastTrips
	// A sender that has had no reply yet is opening a connection, and must be left to finish.
	longIdle := !s.lastReply.IsZero() && now.Sub(s.lastReply) > longIdleTime
	if longIdle && quick && nth <= shortAttempts {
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
