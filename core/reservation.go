package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

var errSettled = errors.New("headgate: the reservation was settled already")

// Reservation is a call whose costs can be corrected, and which holds any
// [InFlight] slots. If the call was refused, its methods do nothing. It is safe
// for concurrent use.
type Reservation struct {
	Decision Decision

	limiter *Limiter
	checks  int
	charges []charge

	mu       sync.Mutex
	settled  bool
	released bool
	renewal  *time.Timer
}

// charge is a check that a store counted.
type charge struct {
	check int
	op    algo.Op
	local bool
}

// Reserve is [Limiter.Allow] for work whose true cost is known afterwards, and
// for [InFlight] limits. The checks' costs are estimates, which stand unless
// they are settled. Slots are held until [Reservation.Release], so defer that.
func (l *Limiter) Reserve(ctx context.Context, checks ...Check) (*Reservation, error) {
	r := &Reservation{limiter: l, checks: len(checks)}
	if err := l.call(ctx, verb{mode: algo.Take, reservation: r}, checks, &r.Decision); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, shared := r.slots(1); len(shared) > 0 {
		r.renewal = time.AfterFunc(redisstore.LeaseTTL/4, r.renew)
	}
	return r, nil
}

func (r *Reservation) record(check int, op *algo.Op, local bool) {
	if op.Charged {
		kept := *op
		kept.Name, kept.Key = strings.Clone(op.Name), strings.Clone(op.Key)
		r.charges = append(r.charges, charge{check, kept, local})
	}
}

// Settle replaces the estimates with the true costs, one for each check and in
// their order. Here 0 is zero, and an InFlight check's cost is ignored. It works
// once, and also after ctx has ended.
//
// What was overestimated is given back, unless its window has passed. An overrun
// is charged now, even past the limit, and later calls wait for that debt.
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

	var local, shared []algo.Op
	for _, c := range r.charges {
		if c.op.Cost = costs[c.check] - c.op.Cost; c.op.Cost == 0 || c.op.Kind == algo.InFlight {
			continue
		}
		if c.local {
			local = append(local, c.op)
		} else {
			shared = append(shared, c.op)
		}
	}
	return r.limiter.settle(context.WithoutCancel(ctx), local, shared)
}

// Release frees the reservation's slots. Calling it again does nothing.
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
	if r.renewal != nil {
		r.renewal.Stop()
	}
	local, shared := r.slots(-1)
	_ = r.limiter.settle(context.Background(), local, shared) // a slot that is not freed expires
}

// renew holds the lock throughout, so that it cannot bring back a slot that was just freed.
func (r *Reservation) renew() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released {
		return
	}
	_, shared := r.slots(1)
	if err := r.limiter.settle(context.Background(), nil, shared); !errors.Is(err, ErrClosed) {
		r.renewal.Reset(redisstore.LeaseTTL / 4)
	}
}

// slots returns Settle ops that renew the reservation's slots, or with sign -1 free them.
func (r *Reservation) slots(sign int64) (local, shared []algo.Op) {
	for _, c := range r.charges {
		switch c.op.Cost *= sign; {
		case c.op.Kind != algo.InFlight:
		case c.local:
			local = append(local, c.op)
		default:
			shared = append(shared, c.op)
		}
	}
	return local, shared
}

// settle corrects earlier charges, in the store that took each.
func (l *Limiter) settle(ctx context.Context, local, shared []algo.Op) error {
	if len(local)+len(shared) > 0 && l.closed.Load() {
		return ErrClosed
	}
	for i := range local {
		if l.redis != nil && local[i].Kind == algo.Quota {
			l.ledger.correct(&local[i], local[i].Now, nil)
		}
	}
	l.local.Do(algo.Settle, local)
	failure := firstErr(local)
	if len(shared) == 0 {
		return failure
	}
	chargedAt := shared[0].Now
	if err := l.redis.Do(ctx, algo.Settle, shared); err != nil {
		return err
	}
	for i := range shared {
		switch op := &shared[i]; {
		case op.Err == nil && op.Cost < 0:
			l.local.Mirror(*op, false)
		case op.Err != nil && op.Kind == algo.Quota:
			l.ledger.correct(op, chargedAt, op.Err)
		case op.Err != nil:
			failure = op.Err
		}
	}
	return failure
}
