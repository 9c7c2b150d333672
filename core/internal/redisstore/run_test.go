package redisstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// Keys age with the test's clock, so a TTL that is too short shows too.
func TestRunsGiveWhatTheirCallsGiveOneByOne(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t)
			calls := &randomCalls{Rand: rand.New(rand.NewPCG(seed, 1))}
			ages := keyAges{f: f, ends: map[string]int64{}}
			for flight := range 200 {
				f.now += 1000 * calls.Int64N(oneOf(calls, int64(2), 3000, 3000, 70_000))
				ages.expire()

				requests := calls.flight()
				sentAt := time.Now()
				inMemory := f.sendToBoth(requests...)
				for _, r := range requests {
					require.Empty(t, r.gaps, "these logs are too short to need a sweep")
					if r.script() != decideScript {
						continue
					}
					for i, want := range inMemory[r] {
						if got := r.ops[i]; answerOf(want) != answerOf(got) {
							t.Fatalf("flight %d\nmemory: %+v\nRedis:  %+v", flight, want, got)
						}
					}
					calls.remember(r.ops)
				}
				// Slots lapse in Redis but not in memory, so none is held while the clock moves.
				if releases := calls.releaseSlots(); len(releases) > 0 {
					f.sendToBoth(releases...)
				}
				ages.note(sentAt)
			}
		})
	}
}

// randomCalls makes calls on a few keys, so that they meet in a run.
type randomCalls struct {
	*rand.Rand
	charges []algo.Op // recent ones, which may be refunded
	slots   []algo.Op // those that are held
}

func oneOf[T any](c *randomCalls, choices ...T) T { return choices[c.IntN(len(choices))] }

// callers are the keys of randomCalls. Those with a large limit keep to the script's short path.
var callers = []struct{ limit, lockout int64 }{
	{20, 0}, {20, algo.Second / 10}, {20, 70 * algo.Second}, {100_000, 0}, {100_000, 0},
}

// flight returns from one request to more than a run can hold.
func (c *randomCalls) flight() (requests []*request) {
	// A change of limit ends a run, so most flights have none.
	twoLimits := c.IntN(4) == 0
	for size := oneOf(c, 1, 4, 12, 120); len(requests) < size; {
		mode, ops := c.call(twoLimits)
		for range oneOf(c, 1, 1, 1, 5) {
			for i := range ops {
				ops[i].Lease = c.Uint64()
			}
			requests = append(requests, requestFor(mode, slices.Clone(ops)...))
		}
		if len(c.charges) > 0 && c.IntN(8) == 0 {
			i := c.IntN(len(c.charges))
			requests = append(requests, requestFor(algo.Settle, c.charges[i].Refund()))
			c.charges = slices.Delete(c.charges, i, i+1)
		}
	}
	return requests
}

func (c *randomCalls) call(twoLimits bool) (mode algo.Mode, ops []algo.Op) {
	mode = algo.Take
	if c.IntN(8) == 0 {
		mode = oneOf(c, algo.Peek, algo.Peek, algo.Peek, algo.Settle, algo.Reset)
	}
	kinds := []algo.Kind{algo.Bucket, algo.Fixed, algo.Sliding, algo.Quota, algo.Log}
	if mode == algo.Take || mode == algo.Peek {
		kinds = append(kinds, algo.InFlight) // to settle a slot is to renew its lease, which memory does not have
	}
	for _, caller := range c.Perm(len(callers))[:oneOf(c, 1, 1, 2, 3)] {
		op := opFor(oneOf(c, kinds...), strconv.Itoa(caller), callers[caller].limit)
		op.Cost = 1 + c.Int64N(3)
		op.Shadow = (caller == 0 && op.Kind == algo.Sliding) || (twoLimits && c.IntN(6) == 0)
		if op.Kind != algo.InFlight {
			op.Lockout = callers[caller].lockout
		}
		if twoLimits && c.IntN(4) == 0 {
			op.Cap += 10
			if op.Kind != algo.Bucket { // a bucket's TTL cannot foresee a slower refill
				op.N = op.Cap
			}
		}
		ops = append(ops, op)
	}
	return mode, ops
}

func (c *randomCalls) remember(ops []algo.Op) {
	for _, op := range ops {
		if op.Charged && op.Kind == algo.InFlight {
			c.slots = append(c.slots, op)
		} else if op.Charged {
			c.charges = append(c.charges, op)
		}
	}
	c.charges = c.charges[max(len(c.charges)-50, 0):]
}

func (c *randomCalls) releaseSlots() (releases []*request) {
	for _, op := range c.slots {
		releases = append(releases, requestFor(algo.Settle, op.Refund()))
	}
	c.slots = nil
	return releases
}

// keyAges makes keys expire by the test's clock.
type keyAges struct {
	f    *fixture
	ends map[string]int64
}

// note records the TTLs that were set since sentAt. It replaces each with two days, so that the next one shows.
func (a keyAges) note(sentAt time.Time) {
	const script = `
		local fresh = {}
		for _, key in ipairs(redis.call('KEYS', 'hg:{?}*')) do
			local ttl = redis.call('PTTL', key)
			if ttl < 86400000 then
				fresh[#fresh + 1] = key
				fresh[#fresh + 1] = ttl
				redis.call('EXPIRE', key, 2 * 86400)
			end
		end
		return fresh`
	t := a.f.t
	fresh, err := a.f.client.Eval(t.Context(), script, nil).Slice()
	require.NoError(t, err)
	for pair := range slices.Chunk(fresh, 2) {
		key, millis := pair[0].(string), pair[1].(int64)
		require.Positive(t, millis, key)
		a.ends[key] = a.f.now + 1000*millis + time.Since(sentAt).Microseconds()
	}
}

func (a keyAges) expire() {
	for key, end := range a.ends {
		if end <= a.f.now {
			require.NoError(a.f.t, a.f.client.Del(a.f.t.Context(), key).Err())
			delete(a.ends, key)
		}
	}
}

func TestRefusedCallCostsItsRoomyCounterNothing(t *testing.T) {
	f := newFixture(t)
	roomy, tight := opFor(algo.Fixed, "roomy", 100), opFor(algo.Fixed, "tight", 1)
	f.sendToBoth(requestFor(algo.Take, roomy, tight), requestFor(algo.Take, roomy, tight), requestFor(algo.Take, roomy))
	require.EqualValues(t, 2, f.used(roomy))
	require.EqualValues(t, 1, f.used(tight))
}

// A process whose clock is months off neither resets a quota nor loses it.
func TestRedisClockPicksAQuotasPeriod(t *testing.T) {
	s := open(t, redistest.Start(t).Client(), nil)
	quota := monthlyQuota()
	_, end := quota.Calendar.Bounds(time.Now().UnixMicro())
	for i, skew := range []time.Duration{0, 1000 * time.Hour, -1000 * time.Hour, 0} {
		s.root.clock.offset.Add(skew.Microseconds())
		got := do(t, s, algo.Take, quota)
		require.EqualValues(t, i+1, got.Used)
		require.Equal(t, end, got.WholeAt())
	}
}

func TestTTLIsRenewedOnlyWhenTheTickOrTheWindowTurns(t *testing.T) {
	f := newFixture(t)
	start := f.now + 3*algo.Second
	op, log := opFor(algo.Fixed, "a", 99), opFor(algo.Log, "b", 99)
	for path, ops := range map[string][]algo.Op{"short": {op}, "general": {op, log}} {
		require.NoError(t, f.client.FlushAll(t.Context()).Err())
		// Ticks turn at 4.5 s, 57 s and 64.5 s, and the window at 60 s.
		for _, write := range []struct {
			second int64
			renews bool
		}{{0, true}, {4, false}, {5, true}, {58, true}, {59, false}, {61, true}, {62, false}} {
			f.now = start + write.second*algo.Second
			sendTogether(t, f.sender, pack([]*request{requestFor(algo.Take, ops...)}, anyKeys))
			hadTTL := f.client.Persist(t.Context(), keyOf(op)).Val()
			require.Equal(t, write.renews, hadTTL, "on the %s path, at %d s", path, write.second)
		}
	}
}
