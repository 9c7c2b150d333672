package core_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestScriptFlushIsNoOutage(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	l := open(t, core.Config{Redis: client}, nil)
	check := core.Check{Limit: core.FixedWindow(1000, day)}
	together(8, func(int) {
		for range 25 {
			assert.NoError(t, client.ScriptFlush(ctx).Err())
			assert.NoError(t, l.allow(check).StoreErr)
		}
	})
	assert.EqualValues(t, 800, l.peek(check).Remaining)
}

// fillPool leaves n idle connections in client's pool.
func fillPool(t *testing.T, client *redis.Client, n int) {
	t.Helper()
	together(n, func(int) { assert.ErrorIs(t, client.Do(ctx, "blpop", "nothing", 0.1).Err(), redis.Nil) })
}

func TestIdleConnectionsDied(t *testing.T) {
	t.Parallel()
	survives := func(t *testing.T, client *redis.Client, pool int, kill func()) {
		l := open(t, core.Config{Redis: client, Timeout: 5 * time.Second}, nil)
		l.admitted(2, tenAnHour)
		fillPool(t, client, pool)
		kill()
		d := l.allow(tenAnHour)
		require.NoError(t, d.StoreErr)
		assert.EqualValues(t, 7, d.Remaining)
	}
	t.Run("dropped by a proxy", func(t *testing.T) {
		f := startFaulty(t)
		survives(t, f.client, 8, f.DropIdle)
	})
	t.Run("dropped without a word", func(t *testing.T) {
		f := startFaulty(t)
		survives(t, f.client, 2, func() {
			f.SilenceIdle()
			time.Sleep(1100 * time.Millisecond)
		})
	})
	t.Run("TLS", func(t *testing.T) {
		server := redistest.StartTLS(t)
		survives(t, server.Client(), 8, func() {
			require.NoError(t, server.Client().ClientKillByFilter(ctx, "type", "normal").Err())
		})
	})
}

func TestFailLocalRemembersWhatWasUsedUp(t *testing.T) {
	t.Parallel()
	for _, instances := range []int{1, 3} {
		f := startFaulty(t)
		l := open(t, core.Config{Redis: f.client, Timeout: brief, Instances: instances}, nil)
		elsewhere := open(t, core.Config{Redis: f.server.Client()}, nil)
		each := func(key string, do func(core.Check)) {
			for _, algorithm := range algorithms {
				do(core.Check{Key: key, Limit: algorithm(10, day)})
			}
		}
		l.recovers(tenAnHour)
		for _, key := range []string{"spent", "forgiven"} {
			each(key, func(c core.Check) {
				elsewhere.allow(costing(c, 10))
				l.allow(c)
			})
		}
		each("forgiven", func(c core.Check) {
			require.NoError(t, elsewhere.Reset(ctx, c))
			l.allow(c)
		})

		f.Refuse()
		each("spent", func(c core.Check) { assert.Equal(t, core.OverLimit, l.allow(c).Reason, c.Limit) })
		each("forgiven", func(c core.Check) { assert.True(t, l.allow(c).Allowed, c.Limit) })
		each("new", func(c core.Check) { assert.Equal(t, 10/instances, l.admitted(12, c), c.Limit) })
		if instances > 1 {
			each("large", func(c core.Check) {
				assert.Equal(t, 1, l.admitted(2, costing(c, 5)), "a cost above the share still passes once")
			})
		}
	}
}

// It is not parallel, because it counts goroutines.
func TestCloseWithCallsInFlight(t *testing.T) {
	for name, fault := range map[string]func(faulty){
		"slow": func(f faulty) { f.Delay(50 * time.Millisecond) },
		"hung": func(f faulty) { f.Hang() },
	} {
		t.Run(name, func(t *testing.T) {
			running := goleak.IgnoreCurrent()
			t.Cleanup(func() { goleak.VerifyNone(t, running) })
			f := startFaulty(t)
			l := open(t, core.Config{Redis: f.client, Timeout: brief}, nil)
			l.recovers(tenAnHour)
			fault(f)
			closed := make(chan error)
			time.AfterFunc(100*time.Millisecond, func() { closed <- l.Close() })
			together(200, func(i int) {
				for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
					if _, err := l.Allow(ctx, core.Check{Key: strconv.Itoa(i), Limit: tenAnHour.Limit}); err != nil {
						assert.ErrorIs(t, err, core.ErrClosed)
						return
					}
				}
				t.Error("it never closed")
			})
			assert.NoError(t, <-closed)
			f.Heal()
			assert.NoError(t, f.client.Ping(ctx).Err(), "the client stays open")
		})
	}
}
