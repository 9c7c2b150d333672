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
// Keys age with the test's clock, so a TTL that is too short shows too.
func TestBatchEqualsItsCallsInTurn(t *testing.T) {
	now := time.Date(2031, time.May, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	clock := func() int64 { return now }
	memory := memstore.New(1000)
	memory.Clock = clock
	client := redistest.Start(t).Client()
	s := New(Config{Client: client, Prefix: "hg:", Timeout: time.Minute, OnBatch: func(int) {}, Clock: clock})
	w, rng := newWorker(s.root), rand.New(rand.NewPCG(1, 2))

	expiries := map[string]int64{}
	for range 400 {
		step := rng.Int64N([]int64{3000, 70_000}[rng.IntN(2)])
		now += 1000 * step
		for key, end := range expiries {
			if end <= now {
				require.NoError(t, client.Del(t.Context(), key).Err())
			}
		}
		b := newBatch(s.elapsed(), time.Minute)
		var want []algo.Op
		for work := []int{1, 8, maxWork - 10}[rng.IntN(3)]; b.work < work; {
			mode, ops := randomCall(rng)
			for range 1 + rng.IntN(2)*rng.IntN(6) {
				if work := weigh(ops); b.work+work <= maxWork {
					b.add(job{mode: mode}, ops, s.counters(ops, nil), work)
					want = append(want, slices.Clone(ops)...)
					memory.Do(mode, want[len(want)-len(ops):])
				}
			}
		}
		w.flight = flight{batch: b, busy: rng.IntN(8) > 0}
		sentAt := time.Now()
		w.send()
		for _, key := range client.Keys(t.Context(), "hg:{?}*").Val() {
			// A TTL that the script has set is noted, and parked far away so that the next one shows.
			if ttl := client.PTTL(t.Context(), key).Val(); ttl < 24*time.Hour {
				require.Positive(t, ttl, key)
				expiries[key] = now + (ttl + time.Since(sentAt)).Microseconds()
				require.NoError(t, client.Expire(t.Context(), key, 48*time.Hour).Err())
			}
		}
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

func TestBusyLaneRenewsATTLWhenTheTickOrTheWindowTurns(t *testing.T) {
	client, start := redistest.Start(t).Client(), time.Date(2031, time.May, 1, 0, 0, 3, 0, time.UTC).UnixMicro()
	now := start
	s := New(Config{Client: client, Prefix: "hg:", Timeout: time.Minute, OnBatch: func(int) {}, Clock: func() int64 { return now }})
	w, ops := newWorker(s.root), []algo.Op{{Spec: algo.Spec{Kind: algo.Fixed, N: 99, Cap: 99, Period: algo.Minute.Span()}, Cost: 1}}
	keys := s.counters(ops, nil)
	// Ticks turn at 4.5 s, 57 s and 64.5 s; the window at 60 s.
	for _, write := range []struct {
		second int64
		renews bool
	}{{0, true}, {4, false}, {5, true}, {58, true}, {59, false}, {61, true}, {62, false}} {
		now = start + write.second*algo.Second
		w.flight = flight{batch: newBatch(s.elapsed(), time.Minute), busy: true}
		w.batch.add(job{mode: algo.Take}, ops, keys, 1)
		w.send()
		require.Equal(t, write.renews, client.Persist(t.Context(), keys[0].key).Val(), "at %d s", write.second)
	}
}

func TestBatchSentAgainIsChargedOnce(t *testing.T) {
	s := New(Config{Client: redistest.Start(t).Client(), Prefix: "hg:", Timeout: time.Minute, OnBatch: func(int) {}})
	w, spec := newWorker(s.root), algo.Spec{Kind: algo.Fixed, N: 9, Cap: 9, Period: algo.Hour.Span()}
	for _, size := range []int{1, 100} {
		for _, want := range []struct{ serial, used int64 }{{1, 1}, {1, 1}, {2, 2}} {
			w.flight, w.serial = flight{batch: newBatch(s.elapsed(), time.Minute)}, uint64(want.serial)
			for i := range size {
				ops := []algo.Op{{Name: strconv.Itoa(size), Key: strconv.Itoa(i), Spec: spec, Cost: 1}}
				w.batch.add(job{mode: algo.Take}, ops, s.counters(ops, nil), 1)
			}
			w.send()
			require.Equal(t, want.used, w.batch.ops[size-1].Used, "%d calls", size)
		}
	}
}
