package core_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

const fleetSize = 4

// prefetchFleet is several limiters that take turns at one counter, on a clock that the test moves.
type prefetchFleet struct {
	*testing.T
	rng       *rand.Rand
	clock     *clock
	instances []counted
	observer  limiter
	check     core.Check
}

func forEveryPrefetchSeed(t *testing.T, limit core.Limit, story func(f prefetchFleet)) {
	client := redistest.Start(t).Client()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { story(newPrefetchFleet(t, client, limit, seed)) })
	}
}

func newPrefetchFleet(t *testing.T, client *redis.Client, limit core.Limit, seed uint64) prefetchFleet {
	f := prefetchFleet{T: t, rng: rand.New(rand.NewPCG(seed, 3)), clock: newClock()}
	f.check = core.Check{Key: t.Name(), Limit: limit.Prefetch()}
	f.observer = open(t, core.Config{Redis: client}, f.clock)
	for range fleetSize {
		f.instances = append(f.instances, openCounted(t, core.Config{Redis: client}, f.clock))
	}
	return f
}

// burst has one instance make some calls, a few of them corrected afterwards. It returns the true cost of those admitted.
func (f prefetchFleet) burst() (admitted int64) {
	l, cost := pick(f.rng, f.instances...), pick[int64](f.rng, 1, 1, 1, 3, 20)
	for range f.rng.IntN(60) {
		r := l.reserve(costing(f.check, cost))
		require.NoError(f, r.Decision.StoreErr)
		if r.Decision.Allowed {
			trueCost := pick(f.rng, cost, cost, cost, cost/2)
			l.settle(r, trueCost)
			admitted += trueCost
		}
	}
	// Or the test's clock could run ahead of a refund, which would then look like a step back.
	l.AwaitBackground()
	return admitted
}

func (f prefetchFleet) close() {
	for _, l := range f.instances {
		require.NoError(f, l.Close())
	}
}

func TestPrefetchedUnitsAreChargedFirstAndInTheirPeriod(t *testing.T) {
	const n = 8000
	forEveryPrefetchSeed(t, core.Quota(n, core.Minute), func(f prefetchFleet) {
		var current, mostAhead int64
		for range 3 {
			current = 0
			end := f.clock.now().Truncate(time.Minute).Add(time.Minute)
			// Most bursts are around the turn of the period, where a slice could cross it.
			for i := range 30 + f.rng.IntN(60) {
				if i == 15 {
					f.clock.set(end.Add(-2 * time.Second))
				}
				f.clock.add(min(time.Duration(f.rng.IntN(100))*time.Millisecond, end.Sub(f.clock.now())-time.Microsecond))
				current += f.burst()
				stored := f.observer.stored(f.check)
				require.GreaterOrEqual(f, stored, current)
				require.LessOrEqual(f, stored, int64(n))
				mostAhead = max(mostAhead, stored-current)
			}
			f.clock.set(end)
		}
		assert.Positive(f, mostAhead)
		previous := current
		current = f.burst()
		f.close()
		now, before := f.observer.usage(f.check)
		assert.Equal(f, [2]int64{previous, current}, [2]int64{before.Used, now.Used})
	})
}

func TestPrefetchedWindowsAdmitExactlyTheirLimit(t *testing.T) {
	const n = 3000
	for name, limit := range map[string]core.Limit{"fixed": core.FixedWindow(n, time.Minute), "sliding": core.SlidingWindow(n, time.Minute)} {
		t.Run(name, func(t *testing.T) {
			forEveryPrefetchSeed(t, limit, func(f prefetchFleet) {
				var admitted int64
				for range 60 {
					f.clock.add(time.Duration(f.rng.IntN(300)) * time.Millisecond)
					admitted += f.burst()
					require.LessOrEqual(f, admitted, int64(n))
				}
				f.close()
				assert.Equal(f, admitted, f.observer.stored(f.check))
			})
		})
	}
}

func TestPrefetchedUnitsDoNotCrossAWindow(t *testing.T) {
	for name, limit := range map[string]core.Limit{"fixed": core.FixedWindow(1e6, time.Minute), "sliding": core.SlidingWindow(1e6, time.Minute)} {
		t.Run(name, func(t *testing.T) {
			f := newPrefetchFleet(t, redistest.Start(t).Client(), limit, 0)
			l := f.instances[0]
			l.allow(f.check)
			f.clock.add(time.Minute - time.Microsecond)
			l.admitted(100, f.check)
			f.clock.add(time.Microsecond)
			assert.Positive(t, l.sentBy(func() { l.allow(f.check) }))
		})
	}
}

// In any span, a bucket admits at most its burst, its refill, and what was held when the span began:
// a sixteenth of the burst in each process.
func TestPrefetchedBucketKeepsItsBound(t *testing.T) {
	const perSecond, burst = 400, 3200
	forEveryPrefetchSeed(t, core.TokenBucket(60*perSecond, time.Minute).WithBurst(burst), func(f prefetchFleet) {
		// excess is the most by which any span that ends now has admitted more than its refill.
		var excess, mostExcess float64
		for i := range 200 {
			pause := time.Duration(f.rng.IntN(40)) * time.Millisecond
			if i%100 < 30 {
				pause *= 20 // so that the bucket fills while slices are held
			}
			f.clock.add(pause)
			excess = max(excess-perSecond*pause.Seconds(), 0) + float64(f.burst())
			mostExcess = max(mostExcess, excess)
		}
		assert.LessOrEqual(f, mostExcess, float64(burst+fleetSize*burst/16))
		assert.Greater(f, mostExcess, float64(burst*3/4), "the run must come near the bound")
	})
}
