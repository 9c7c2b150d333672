package gate

import (
	"context"
	"errors"
	"sync"

	"github.com/headgate/headgate/core"
)

// A settlement is what an admitted request has left to do: true costs, refunds and in-flight slots.
// It can outlive the request, so it keeps no context: a framework may have recycled that by then.
type settlement struct {
	guard       *Guard
	reservation *core.Reservation
	uses        []use // one for each check of the reservation
	wantsStatus bool  // a rule has CountIf

	mu      sync.Mutex
	costs   []int64
	changed bool // costs are no longer the estimates
	closed  bool
}

func newSettlement(g *Guard, reservation *core.Reservation, uses []use) *settlement {
	s := &settlement{guard: g, reservation: reservation, uses: uses, costs: make([]int64, len(uses))}
	for i := range uses {
		uses[i].settlement = s
		s.costs[i] = min(max(uses[i].cost, 1), core.MaxCount)
		s.wantsStatus = s.wantsStatus || uses[i].rule.CountIf != nil
	}
	return s
}

func (s *settlement) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (s *settlement) setCost(rule *guardedRule, cost int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.uses {
		if s.uses[i].rule == rule {
			s.costs[i], s.changed = cost, true
		}
	}
	if s.closed { // a stream's goroutine can outlive its response
		return s.reservation.Settle(context.Background(), s.costs...)
	}
	return nil
}

// keep makes the charge under rule stand, whatever status the settlement is closed with.
func (s *settlement) keep(rule *guardedRule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.uses {
		if s.uses[i].rule == rule {
			s.uses[i].kept = true
		}
	}
}

var errUnknownStatus = errors.New("nothing answered its error, or the status is in the body: for gRPC-Web and Connect, use their interceptor")

// close settles the request. One whose status is unknown stays counted.
func (s *settlement) close(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	defer s.reservation.Release() // last, so that whoever gets the slot meets the true cost
	if status == 0 && s.wantsStatus {
		s.guard.report(context.Background(), "a request stays counted, because CountIf cannot see its status", errUnknownStatus)
	}
	for i := range s.uses {
		if u := &s.uses[i]; status != 0 && !u.kept && !u.counts(status) {
			s.costs[i], s.changed = 0, true
		}
	}
	if !s.changed {
		return
	}
	if err := s.reservation.Settle(context.Background(), s.costs...); err != nil && !errors.Is(err, core.ErrClosed) {
		s.guard.report(context.Background(), "a request's estimate stands, because its true cost could not be recorded", err)
	}
}
