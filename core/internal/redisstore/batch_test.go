package redisstore

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/internal/redistest"
)

// Full batches, with merged and joined ops, give what the same calls give one by one in memory.
func TestBatchEqualsItsCallsInTurn(t *testing.T) {
	now := time.Date(2031, time.May, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	clock := func() int64 { return now }
	memory := memstore.New(1000)
	memory.Clock = clock
	s := New(Config{Client: redistest.Start(t).Client(), Prefix: "hg:", Timeout: time.Minute, OnBatch: func(int) {}, Clock: clock})
	w, rng := newWorker(s.root), rand.New(rand.NewPCG(1, 2))

	for range 150 {
		now += rng.Int64N([]int64{2 * algo.Second, 40 * algo.Second}[rng.IntN(2)])
		b := newBatch(s.elapsed(), time.Minute)
		var want []algo.Op
		for b.work < maxWork-10 {
			mode, ops := randomCall(rng)
			for range 1 + rng.IntN(2)*rng.IntN(6) {
				if work := weigh(ops); b.work+work <= maxWork {
					b.add(job{mode: mode}, ops, s.counters(ops, nil), work)
					want = append(want, slices.Clone(ops)...)
					memory.Do(mode, want[len(want)-len(ops):])
				}
			}
		}
		w.flight = flight{batch: b, busy: rng.IntN(2) == 0}
		w.send()
		for _, r := range b.requests {
			require.NoError(t, r.err)
			for i := r.from; i < r.to && r.mode <= algo.Peek; i++ {
				require.Equal(t, answers(&want[i]), answers(&b.ops[i]), "%+v\n%+v", want[i], b.ops[i])
			}
		}
	}
}

func randomCall(rng *rand.Rand) (mode algo.Mode, ops []algo.Op) {
	for _, key := range rng.Perm(3)[:1+rng.IntN(2)*rng.IntN(3)] {
		kind := algo.Kind(1 + rng.IntN(int(algo.Log)))
		spec := algo.Spec{Kind: kind, N: 20, Cap: 20, Period: algo.Minute.Span(), Shadow: rng.IntN(8) == 0}
		spec.Calendar.Unit, spec.Lockout = algo.Minute, []int64{0, algo.Second / 10, 70 * algo.Second}[key]
		ops = append(ops, algo.Op{Key: strconv.Itoa(key), Spec: spec, Cost: 1 + rng.Int64N(3)})
	}
	if roll := rng.IntN(50); roll < 5 {
		return []algo.Mode{algo.Peek, algo.Peek, algo.Peek, algo.Settle, algo.Reset}[roll], ops
	}
	return algo.Take, ops
}

func answers(op *algo.Op) [5]int64 {
	a := [5]int64{int64(flag(op.Fits)), int64(flag(op.Charged)), op.Remaining(), op.WholeAt()}
	if !op.Fits {
		a[4] = op.ReadyAt()
	}
	return a
}

// A process whose clock is months off neither resets a quota nor loses it.
func TestRedisClockPicksThePeriod(t *testing.T) {
	client := redistest.Start(t).Client()
	calendar := algo.Calendar{Unit: algo.Month, Anchored: true, Anchor: time.Now().Add(-time.Hour).UnixMicro()}
	_, end := calendar.Bounds(time.Now().UnixMicro())
	for i, skew := range []time.Duration{0, 1000 * time.Hour, -1000 * time.Hour, 0} {
		s := New(Config{Client: client, Prefix: "hg:", Timeout: time.Minute, OnBatch: func(int) {}})
		s.root.offset.Add(skew.Microseconds())
		ops := []algo.Op{{Spec: algo.Spec{Kind: algo.Quota, N: 9, Cap: 9, Period: algo.Month.Span(), Calendar: calendar}, Cost: 1}}
		require.NoError(t, s.Do(t.Context(), algo.Take, ops))
		require.NoError(t, ops[0].Err)
		require.EqualValues(t, i+1, ops[0].Used)
		require.Equal(t, end, ops[0].WholeAt())
		s.Close()
	}
}
