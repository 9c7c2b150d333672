package core_test

import (
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
)

func TestInProcessIsExact(t *testing.T) {
	for name, algorithm := range algorithms {
		l, admitted := open(t, core.Config{}, nil), atomic.Int64{}
		together(16, func(i int) {
			own := core.Check{Key: strconv.Itoa(i), Limit: algorithm(100, 24*time.Hour)}
			admitted.Add(int64(l.admitted(200, own, core.Check{Key: "all", Limit: algorithm(1000, 24*time.Hour)})))
		})
		assert.EqualValues(t, 1000, admitted.Load(), name)
	}
}

func TestInProcessUnderSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, core.Config{}, nil)
		for name, algorithm := range algorithms {
			check := core.Check{Limit: algorithm(3, time.Hour)}
			assert.Equal(t, 3, l.admitted(4, check), name)
			d := l.allow(check)
			assert.Equal(t, d.ResetAfter, time.Until(d.ResetAt), name)
			time.Sleep(d.RetryAfter - time.Nanosecond)
			assert.False(t, l.allow(check).Allowed, name)
			time.Sleep(time.Nanosecond)
			assert.True(t, l.allow(check).Allowed, name)
		}
	})
}

func TestInProcessDecisionsAllocateNothing(t *testing.T) {
	l := open(t, core.Config{}, newClock())
	for name, algorithm := range algorithms {
		a, b := core.Check{Key: "a", Limit: algorithm(50, time.Hour)}, core.Check{Key: "b", Limit: algorithm(50, time.Hour)}
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			_, _ = l.Allow(ctx, a)
			_, _ = l.Allow(ctx, a, b)
		}), name)
	}
}

func heap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func flood(l limiter, limit core.Limit, from, to int) (admitted int) {
	for i := from; i < to; i++ {
		if d, _ := l.Allow(ctx, core.Check{Key: "flood-" + strconv.Itoa(i), Limit: limit}); d.Allowed {
			admitted++
		}
	}
	return admitted
}

func TestInProcessMemoryIsSmallAndCapped(t *testing.T) {
	const most = 50_000
	for _, limit := range countingLimits(5) {
		l := open(t, core.Config{MaxKeys: most}, nil)
		before := heap()
		for keys := 10_000; keys <= 2*most; keys += 10_000 {
			assert.Equal(t, 10_000, flood(l, limit, keys-10_000, keys))
			assert.LessOrEqual(t, heap()-before, 128*min(keys, most), "%v at %d keys", limit, keys)
		}
	}
}

func TestFloodFreesNoExhaustedKey(t *testing.T) {
	for name, algorithm := range algorithms {
		c := newClock()
		l := open(t, core.Config{MaxKeys: 5000}, c)
		victim := core.Check{Key: "victim", Limit: algorithm(2, time.Hour)}
		l.admitted(2, victim)
		assert.Equal(t, 20_000, flood(l, victim.Limit, 0, 20_000), name)
		assert.False(t, l.allow(victim).Allowed, name)
	}
}
