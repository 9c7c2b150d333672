package core_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

func TestOneAMinuteRefusesTwoInQuickSuccession(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		check := core.Check{Limit: core.SlidingWindow(1, time.Minute)}
		assert.True(t, l.allow(check).Allowed)
		c.add(119 * time.Second)
		assert.True(t, l.allow(check).Allowed)
		c.add(2 * time.Second)
		assert.False(t, l.allow(check).Allowed)
	})
}

// These are the bounds of docs/algorithms.md, on what any one period can admit.
func TestMostInOnePeriod(t *testing.T) {
	const period = time.Minute
	bounds := map[string]func(n int64) int64{
		"TokenBucket":   func(n int64) int64 { return 2 * n },
		"FixedWindow":   func(n int64) int64 { return 2 * n },
		"SlidingWindow": func(n int64) int64 { return 2*n - 1 },
		"SlidingLog":    func(n int64) int64 { return n },
	}
	for name, algorithm := range algorithms {
		for seed := range uint64(200) {
			rng, c := rand.New(rand.NewPCG(seed, 4)), newClock()
			l, n := open(t, core.Config{MaxKeys: 100}, c), pick[int64](rng, 1, 2, 3, 10)
			var units []time.Time // when each was admitted
			for range 100 {
				c.add(pick(rng, 0, time.Microsecond, time.Second, period/2, period-time.Second, period, 2*period-time.Second))
				cost := pick(rng, 1, 1, n, 1+rng.Int64N(n))
				for l.allow(core.Check{Limit: algorithm(n, period), Cost: cost}).Allowed {
					for range cost {
						units = append(units, c.now())
					}
					if rng.IntN(4) == 0 {
						break
					}
				}
			}
			for i, most := 0, int(bounds[name](n)); i+most < len(units); i++ {
				require.GreaterOrEqual(t, units[i+most].Sub(units[i]), period, "%s of %d, seed %d", name, n, seed)
			}
		}
	}
}
