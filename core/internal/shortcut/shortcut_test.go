package shortcut

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
	"github.com/headgate/headgate/core/internal/memstore"
)

// These tests are of timing and of the caps, so an in-process store behind a delay gives the answers.
// Package core tests the rest on real servers.

const roundTrip = 20 * time.Millisecond

type scene struct {
	store      *memstore.Store
	start      time.Time
	trips      atomic.Int64
	floods     Floods
	prefetcher Prefetcher
}

func inScene(t *testing.T, story func(t *testing.T, s *scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{store: memstore.New(1_000_000), start: time.Now()}
		s.prefetcher = Prefetcher{
			Fetch:      func(op *algo.Op) bool { s.send(algo.Take, op); return op.Charged },
			Refund:     func(op algo.Op) { s.send(algo.Settle, &op) },
			Background: new(background.Group),
			Now:        s.now,
			Patience:   2 * roundTrip,
		}
		story(t, s)
		time.Sleep(2*longestLife + 2*roundTrip)
		assert.False(t, s.floods.Any() || s.prefetcher.Any(), "quiet counters are forgotten")
	})
}

func (s *scene) now() time.Duration { return time.Since(s.start) }

func (s *scene) send(mode algo.Mode, op *algo.Op) Trip {
	s.trips.Add(1)
	asked, ops := s.now(), []algo.Op{*op}
	time.Sleep(roundTrip / 2)
	s.store.Do(mode, ops)
	time.Sleep(roundTrip / 2)
	op.Outcome = ops[0].Outcome
	return Trip{asked, s.now()}
}

func (s *scene) stored(op algo.Op) int64 {
	ops := []algo.Op{op}
	s.store.Do(algo.Peek, ops)
	return ops[0].Used
}

func window(n int64, per time.Duration) algo.Op {
	return algo.Op{Spec: algo.Spec{Kind: algo.Fixed, N: n, Cap: n, Period: per.Microseconds()}, Cost: 1}
}

// hammer decides op, from memory if it can.
func (s *scene) hammer(op algo.Op) algo.Op {
	id := s.store.Identify(&op)
	if s.floods.Judge(id, &op, s.now()) != Refused {
		s.floods.Learn(id, &op, s.send(algo.Take, &op))
	}
	return op
}

// flood starts 5,000 calls a second, whether or not earlier ones have ended.
func (s *scene) flood(length time.Duration, call func()) {
	const gap = 200 * time.Microsecond
	for range length / gap {
		go call()
		time.Sleep(gap)
	}
}

// spend decides op, from a slice if it can.
func (s *scene) spend(op algo.Op) {
	id := s.store.Identify(&op)
	from, wait := s.prefetcher.Take(id, &op, s.now())
	if wait != nil {
		<-wait
		from, _ = s.prefetcher.Take(id, &op, s.now())
	}
	if from == nil {
		s.prefetcher.Learn(id, &op, s.send(algo.Take, &op))
	}
}

func TestFloodOverASlowLinkAsksEvery60ms(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		call := func() { s.hammer(window(1, time.Hour)) }
		s.flood(100*time.Millisecond, call)
		s.trips.Store(0)
		s.flood(1200*time.Millisecond, call)
		assert.EqualValues(t, 20, s.trips.Load())
	})
}

func TestWaitIsTrueOverASlowLink(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		op := window(1, time.Second)
		turns := time.Second + roundTrip/2
		s.flood(1100*time.Millisecond, func() {
			asked := s.now()
			if op := s.hammer(op); s.now() == asked {
				wait := time.Duration(op.ReadyAt()-op.Now) * time.Microsecond
				assert.GreaterOrEqual(t, asked+wait, turns, "a retry would be early")
				assert.False(t, asked >= turns && asked+wait < 2*time.Second, "refused by the last window")
			}
		})
	})
}

func TestAnswerFromBeforeAForgetIsNotRemembered(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		op := window(1, time.Hour)
		id := s.store.Identify(&op)
		s.hammer(op)
		trip := s.send(algo.Take, &op)
		s.floods.Forget(id)
		for range 100 {
			s.floods.Learn(id, &op, trip)
		}
		require.True(t, s.floods.Any())
		assert.Equal(t, Unknown, s.floods.Judge(id, &op, s.now()))
	})
}

func TestTablesAreCapped(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		refused, admitted := window(0, time.Hour), window(1000, time.Hour)
		admitted.Charged = true
		for i := range 3 * shardCount * shardRoom {
			id := s.store.Identify(&algo.Op{Key: strconv.Itoa(i)})
			for range 12 {
				s.floods.Learn(id, &refused, Trip{})
				s.prefetcher.Learn(id, &admitted, Trip{})
			}
		}
		assert.EqualValues(t, shardCount*shardRoom, s.floods.table.count.Load())
		assert.EqualValues(t, shardCount*shardRoom, s.prefetcher.latest.count.Load())
		assert.LessOrEqual(t, len(s.prefetcher.latest.shards[0].paces), shardRoom)
	})
}

func TestQuietProcessHoldsNothingAfterASlicesLife(t *testing.T) {
	for period, life := range map[time.Duration]time.Duration{time.Hour: time.Second, 2 * time.Second: 500 * time.Millisecond} {
		inScene(t, func(t *testing.T, s *scene) {
			op := window(1_000_000, period)
			for range 1100 {
				s.spend(op)
			}
			require.Greater(t, s.stored(op), int64(1100))
			time.Sleep(life)
			assert.EqualValues(t, 1100, s.stored(op))
		})
	}
}

func TestSliceIsAtMostAnEighthOfWhatIsLeft(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		op := window(10_000, time.Hour)
		for range 200 {
			s.spend(op)
		}
		others := op
		others.Cost = 9000
		s.send(algo.Take, &others)
		for used := int64(9201); used < 10_000; used++ {
			s.spend(op)
			if used > 9400 { // the slice from before has gone
				require.LessOrEqual(t, s.stored(op)-used, (10_001-used)/8)
			}
		}
	})
}

func TestSliceThatIsDroppedOnItsWayGoesBack(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		op := window(10_000, time.Hour)
		var calls int64
		for ; !s.prefetcher.Any(); calls++ {
			s.spend(op)
		}
		id := s.store.Identify(&op)
		_, wait := s.prefetcher.Take(id, &op, s.now())
		require.NotNil(t, wait)
		<-s.prefetcher.Drop(id)
		assert.Equal(t, calls, s.stored(op))
	})
}

func TestNoSliceOverALinkThatIsSlowForThePeriod(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		s.flood(time.Second, func() { s.spend(window(1_000_000, 200*time.Millisecond)) })
		assert.EqualValues(t, 5000, s.trips.Load())
	})
}

func TestNobodyWaitsForASliceOverASlowLink(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		s.prefetcher.Patience = roundTrip / 2
		op := window(1_000_000, time.Hour)
		for range 1000 {
			start := s.now()
			s.spend(op)
			require.LessOrEqual(t, s.now()-start, roundTrip)
		}
		assert.Less(t, s.trips.Load(), int64(50))
	})
}
