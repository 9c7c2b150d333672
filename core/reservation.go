package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// renewEvery lets a lease survive two renewals that fail.
const renewEvery = algo.LeaseTime * time.Microsecond / 4

var errSettled = errors.New("headgate: the reservation was settled already")

// Reservation is a call whose costs can be corrected, and which holds any
// [InFlight] slots. If the call was refused, its methods do nothing. It is safe
// for concurrent use.
type Reservation struct {
	Decision Decision

	limiter *Limiter
	checks  int
	waited  bool // it is Acquire's
	charges []charge

	mu       sync.Mutex
	settled  bool
	released bool
	renewal  *time.Timer
}

// charge is a check that was admitted and counted.
type charge struct {
	op algo.Op
	part
}

// Reserve is [Limiter.Allow] for work whose true cost is known afterwards, and
// for [InFlight] limits. The checks' costs are estimates, which stand unless
// they are settled. Slots are held until [Reservation.Release], so defer that.
func (l *Limiter) Reserve(ctx context.Context, checks ...Check) (*Reservation, error) {
	return l.reserve(ctx, false, checks)
}

func (l *Limiter) reserve(ctx context.Context, waits bool, checks []Check) (*Reservation, error) {
	r := &Reservation{limiter: l, checks: len(checks), waited: waits}
	if err := l.run(ctx, verb{mode: algo.Take, waits: waits, reserves: true}, checks, &r.Decision, r); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.redis != nil && len(r.slots(1)) > 0 {
		r.renewal = time.AfterFunc(renewEvery, r.renew)
	}
	return r, nil
}

// record keeps the charges of a call that was admitted.
func (r *Reservation) record(c *call) {
	for i, p := range c.parts {
		op := &c.ops[i]
		// A shadow limit with no room counts nothing. Nor does FailOpen, unless it owes a quota.
		if !op.Charged && p.owed == nil {
			p.claim.end()
			continue
		}
		r.charges = append(r.charges, charge{op.Clone(), p})
	}
}

func (r *Reservation) endClaims() {
	for i := range r.charges {
		r.charges[i].claim.end()
	}
}

// Settle replaces the estimates with the true costs, one for each check and in
// their order. Here 0 is zero, and an InFlight check's cost is ignored. It works
// once, and also after ctx has ended.
//
// What was overestimated is given back, unless its window has passed. An overrun is charged
// even past the limit: to a [Quota] in the period of the estimate, and otherwise now.
//
// If Redis fails, a [Quota] is corrected once it is back. For another limit the
// estimate stands, and Settle returns the error.
func (r *Reservation) Settle(ctx context.Context, costs ...int64) error {
	if len(costs) != r.checks {
		return fmt.Errorf("headgate: Settle got %d costs for %d checks", len(costs), r.checks)
	}
	for _, cost := range costs {
		if cost < 0 || cost > MaxCount {
			return fmt.Errorf("headgate: a true cost is %d, and must be from 0 to 10^15", cost)
		}
	}
	r.mu.Lock()
	again := r.settled
	r.settled = true
	r.mu.Unlock()
	if again && r.Decision.Allowed {
		return errSettled
	}

	defer r.endClaims()
	var corrections []charge
	for _, c := range r.charges {
		c.op.Cost = costs[c.check] - c.op.Cost
		c.op.Spec = c.op.ForCorrection()
		if c.op.Cost != 0 && c.op.Kind != algo.InFlight {
			corrections = append(corrections, c)
		}
	}
	return r.limiter.settle(context.WithoutCancel(ctx), corrections)
}

// settle corrects earlier charges, wherever each was counted.
func (l *Limiter) settle(ctx context.Context, corrections []charge) error {
	if len(corrections) > 0 && l.closed.Load() {
		return ErrClosed
	}
	var forRedis []algo.Op
	for _, c := range corrections {
		if c.slice != nil && l.prefetcher.Correct(c.slice, c.op.Cost) {
			continue
		}
		here := []algo.Op{c.op}
		switch {
		case l.redis == nil:
			l.local.Do(algo.Settle, here)
		case c.local:
			l.local.DoShare(algo.Settle, here)
		case c.storeErr == nil:
			forRedis = append(forRedis, c.op)
			l.local.RememberSettle(&here[0])
		}
		if c.owed != nil {
			l.ledger.CorrectUsage(c.owed, c.op.Cost)
		}
	}
	if len(forRedis) == 0 {
		return nil
	}
	_, err := l.settleOnRedis(ctx, forRedis)
	return err
}

// Release frees the reservation's slots, and lets its tentative charges stand. Calling it again does nothing.
func (r *Reservation) Release() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released {
		return
	}
	r.released = true
	r.endClaims()
	slots := r.slots(-1)
	if len(slots) == 0 {
		return
	}
	// Here first, or Redis could grant a slot that this process still takes to be held.
	r.limiter.local.Do(algo.Settle, slices.Clone(slots))
	if r.renewal != nil {
		r.renewal.Stop()
		if r.waited {
			r.limiter.restIfDue(slots)
		}
		_, _ = r.limiter.settleOnRedis(context.Background(), slots) // the ledger has any that are not freed
	}
	r.limiter.lines.wakeFirst(slots)
}

// renew extends the slots' leases, which also tells Redis of slots that were granted without it.
// It holds the lock throughout, so that it cannot bring back a slot that was just freed.
func (r *Reservation) renew() {
	l := r.limiter
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released || l.closed.Load() {
		return
	}
	unanswered, _ := l.settleOnRedis(context.Background(), r.slots(1))
	for _, renewal := range unanswered {
		// Redis may yet apply it, after the slots have been freed.
		renewal.Then(func(redisstore.Fate, algo.Outcome) { l.background.Go(r.freeAgain) })
	}
	r.renewal.Reset(renewEvery)
}

func (r *Reservation) freeAgain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released {
		_, _ = r.limiter.settleOnRedis(context.Background(), r.slots(-1))
	}
}

// slots returns Settle ops that renew the reservation's slots, or with sign -1 free them.
func (r *Reservation) slots(sign int64) (ops []algo.Op) {
	for _, c := range r.charges {
		if c.op.Kind == algo.InFlight {
			c.op.Cost *= sign
			ops = append(ops, c.op)
		}
	}
	return ops
}
