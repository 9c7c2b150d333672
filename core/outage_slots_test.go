package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

var fourSlots = core.Check{Name: "jobs", Key: "acme", Limit: core.InFlight(4)}

// takeSlots makes n calls at once, and returns those that got a slot.
func (l limiter) takeSlots(n int, check core.Check) (held []*core.Reservation) {
	all := make([]*core.Reservation, n)
	together(n, func(i int) { all[i] = l.reserve(check) })
	for _, r := range all {
		if r.Decision.Allowed {
			held = append(held, r)
		}
	}
	return held
}

func releaseSlots(held []*core.Reservation) {
	together(len(held), func(i int) { held[i].Release() })
}

// assertAllSlotsComeBack waits for less than a lease, so the slots cannot simply expire.
func assertAllSlotsComeBack(t *testing.T, l limiter) {
	t.Helper()
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		held := l.takeSlots(5, fourSlots)
		defer releaseSlots(held)
		assert.Len(t, held, 4)
		for _, r := range held {
			assert.NoError(t, r.Decision.StoreErr)
		}
	}, 6*time.Second, 5*poll)
}

func TestStallLeavesNoSlotTaken(t *testing.T) {
	t.Parallel()
	stalls := map[string]func(faulty){
		"frozen":       func(f faulty) { f.server.Pause() },
		"late replies": func(f faulty) { f.Hold() },
		"refused":      func(f faulty) { f.Refuse() },
		"hung":         func(f faulty) { f.Hang() },
		"mute":         func(f faulty) { f.Mute() },
	}
	sideBySide(t, stalls, func(t *testing.T, stall func(faulty)) {
		o := newOutage(t, nil)
		l := o.instance(core.Config{}, nil)
		releaseSlots(l.takeSlots(4, fourSlots)) // This loads the scripts.
		ending := l.takeSlots(2, fourSlots)
		require.Len(t, ending, 2)

		// The stall outlasts the timeout of two callers that end, and of two that start.
		stall(o.faulty)
		var starting []*core.Reservation
		together(2, func(i int) {
			if i == 0 {
				releaseSlots(ending)
			} else {
				starting = l.takeSlots(2, fourSlots)
			}
		})
		assert.Len(t, starting, 2)
		o.Heal()
		o.server.Resume()
		releaseSlots(starting)

		assertAllSlotsComeBack(t, l)
	})
}

func TestSlotsHeldAsAnOutageStartsStillCount(t *testing.T) {
	t.Parallel()
	forEveryOutage(t, func(t *testing.T, o outage) {
		l := o.instance(core.Config{}, nil)
		before := l.takeSlots(3, fourSlots)
		require.Len(t, before, 3)

		o.begin()
		assert.Len(t, l.takeSlots(4, fourSlots), 1)
		before[0].Release()
		assert.Len(t, l.takeSlots(4, fourSlots), 1, "a slot that Redis gave is free once it is released")
	})
}

func TestSlotsHeldAsAnOutageEndsStillCount(t *testing.T) {
	t.Parallel()
	forEveryOutage(t, func(t *testing.T, o outage) {
		l := o.instance(core.Config{}, nil)
		o.beginAndOpenBreakers(l)
		during := l.takeSlots(3, fourSlots)
		require.Len(t, during, 3)

		o.end(l)
		after := l.takeSlots(4, fourSlots)
		assert.Len(t, after, 1)

		releaseSlots(during)
		releaseSlots(after)
		assertAllSlotsComeBack(t, l)
	})
}
