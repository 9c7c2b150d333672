package core_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestStoresAgreeOnEveryVerb(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	for seed := range uint64(120) {
		rng, c := rand.New(rand.NewPCG(seed, 1)), newClock()
		stores := [2]limiter{open(t, core.Config{}, c), open(t, core.Config{Redis: client}, c)}
		check := core.Check{Key: strconv.FormatUint(seed, 10), Limit: countingLimits(20)[min(seed%6, 4)]}
		isQuota := seed%6 >= 4
		if rng.IntN(2) == 0 {
			check.Limit = check.Limit.WithLockout(5 * time.Hour)
		}
		var open [][2]*core.Reservation
		var blockEnd time.Time
		onBoth := func(do func(l limiter) error) {
			for _, l := range stores {
				require.NoError(t, do(l))
			}
		}

		for range 40 {
			c.add(time.Millisecond)
			switch roll := rng.IntN(36); {
			case roll < 9:
				costly := costing(check, 1+rng.Int64N(10))
				open = append(open, [2]*core.Reservation{stores[0].reserve(costly), stores[1].reserve(costly)})
			case roll < 15 && len(open) > 0:
				i, cost := rng.IntN(len(open)), rng.Int64N(14)
				stores[0].settle(open[i][0], cost)
				stores[1].settle(open[i][1], cost)
				open = slices.Delete(open, i, i+1)
			case roll < 21:
				by := rng.Int64N(40) - 22
				onBoth(func(l limiter) error { return l.Adjust(ctx, by, check) })
			case roll < 24:
				d := time.Duration(1+rng.IntN(12)) * time.Hour
				onBoth(func(l limiter) error { return l.Block(ctx, d, check) })
				blockEnd = c.now().Add(max(d, blockEnd.Sub(c.now())))
			case roll < 25:
				onBoth(func(l limiter) error { return l.Reset(ctx, check) })
				blockEnd = time.Time{}
			case roll == 35:
				used := stores[0].peek(check).Used
				onBoth(func(l limiter) error { return l.Unblock(ctx, check) })
				blockEnd = time.Time{}
				require.False(t, stores[0].peek(check).LockedOut, "seed %d", seed)
				require.Equal(t, used, stores[0].peek(check).Used, "seed %d", seed)
			case roll < 27 && isQuota:
				check.Limit = check.Limit.AnchoredAt(time.Date(2030, time.January, 1, rng.IntN(24), 0, 0, 0, time.UTC)).WithOverage(3)
			default:
				c.add(time.Duration(1+rng.IntN(16)) * time.Hour)
			}

			d := stores[0].peek(check)
			require.Equal(t, d, stores[1].peek(check), "seed %d", seed)
			require.GreaterOrEqual(t, d.RetryAfter, blockEnd.Sub(c.now()), "seed %d: a block was lost", seed)
			if isQuota {
				require.Equal(t, stores[0].usedByPeriod(check), stores[1].usedByPeriod(check), "seed %d", seed)
			}
		}
		require.NoError(t, stores[1].Close())
	}
}
