package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/headgate/headgate/core"
)

// A tab is what an admitted request has left to settle: true costs, refunds and in-flight slots.
// It can outlive the request, so it keeps no context: a framework may have recycled that by then.
type tab struct {
	guard       *Guard
	reservation *core.Reservation
	uses        []use

	mu      sync.Mutex
	costs   []int64
	changed bool // costs are no longer the estimates
	closed  bool
}

func newTab(g *Guard, reservation *core.Reservation, uses []use, checks []core.Check) *tab {
	t := &tab{guard: g, reservation: reservation, uses: uses, costs: make([]int64, len(checks))}
	for i := range checks {
		t.costs[i] = min(max(checks[i].Cost, 1), core.MaxCount)
	}
	return t
}

func (t *tab) wantsStatus() bool {
	return slices.ContainsFunc(t.uses, func(u use) bool { return u.rule.CountIf != nil })
}

func (t *tab) isClosed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed
}

var errUnknownStatus = errors.New("nothing answered its error, or the status is in the body: for gRPC-Web and Connect, use their interceptor")

func (t *tab) setCost(name string, cost int64) error {
	i := -1
	if t != nil {
		i = slices.IndexFunc(t.uses, func(u use) bool { return u.rule.Name == name && u.rule.Estimate != nil })
	}
	if i < 0 {
		return fmt.Errorf("headgate: rule %q has no cost to correct: give it an Estimate", name)
	}
	if cost < 0 || cost > core.MaxCount {
		return fmt.Errorf("headgate: rule %q: the true cost is %d, and must be from 0 to 10^15", name, cost)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.costs[i], t.changed = cost, true
	if t.closed { // a stream's goroutine can outlive its response
		return t.reservation.Settle(context.Background(), t.costs...)
	}
	return nil
}

// close settles the request. One whose status is unknown stays counted.
func (t *tab) close(status int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	t.closed = true
	defer t.reservation.Release() // last, so that whoever gets the slot meets the true cost
	if status == 0 && t.wantsStatus() {
		t.guard.report(context.Background(), "a request stays counted, because CountIf cannot see its status", errUnknownStatus)
	}
	for i, u := range t.uses {
		if u.rule.CountIf != nil && status != 0 && !u.rule.CountIf(status) {
			t.costs[i], t.changed = 0, true
		}
	}
	if !t.changed {
		return
	}
	if err := t.reservation.Settle(context.Background(), t.costs...); err != nil && !errors.Is(err, core.ErrClosed) {
		t.guard.report(context.Background(), "a request's estimate stands, because its true cost could not be recorded", err)
	}
}
