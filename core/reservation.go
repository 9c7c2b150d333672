package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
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
		r.renewal = time.AfterFunc(renewEvery, r.renew)
	}
	return r, nil
}

// record keeps a check's charge. cause is why Redis did not decide it.
func (r *Reservation) record(check int, op *algo.Op, cause error) {
	if op.Charged {
		r.charges = append(r.charges, charge{check, op.Clone(), r.limiter.redis == nil || cause != nil})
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
		r.renewal.Reset(renewEvery)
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
		if op := &local[i]; l.redis != nil && op.Kind == algo.Quota {
			l.ledger.Correct(op, nil)
		}
	}
	l.local.Do(algo.Settle, local)
	if len(shared) == 0 {
		return firstErr(local)
	}
	return cmp.Or(l.settleOnRedis(ctx, shared), firstErr(local))
}
