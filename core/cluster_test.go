package core_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestSlotsMigrateUnderLoad(t *testing.T) {
	t.Parallel()
	const limit = 1_000_000
	cluster := redistest.StartCluster(t, 3, 0)
	l := open(t, core.Config{Redis: cluster.Client()}, nil)
	checks := []core.Check{
		{Name: "a", Key: "alice", Limit: core.FixedWindow(limit, day)},
		{Name: "b", Key: "alice", Limit: core.SlidingLog(limit, day)},
		{Name: "c", Key: "alice", Limit: core.SlidingWindow(limit, day)},
	}

	var admitted atomic.Int64
	var done atomic.Bool
	var load sync.WaitGroup
	for caller := range 16 {
		load.Go(func() {
			for call := 0; call < limit/16 && !done.Load(); call++ {
				// A new counter each time is the hard case: it is on neither node.
				fresh := core.Check{Name: strconv.Itoa(caller*limit + call%20), Key: "alice", Limit: checks[0].Limit}
				d := l.allow(append(checks[:3:3], fresh)...)
				assert.True(t, d.Allowed && d.StoreErr == nil, "%+v", d)
				admitted.Add(1)
			}
		})
	}
	progress := func() {
		from := admitted.Load()
		assert.Eventually(t, func() bool { return admitted.Load() > from+32 }, time.Minute, time.Millisecond)
	}
	for range 3 {
		progress()
		migration := cluster.BeginMigration("{alice}", nil)
		for range 3 {
			progress()
			migration.MoveKeys(30)
		}
		migration.Finish()
	}
	done.Store(true)
	load.Wait()
	for _, c := range checks {
		assert.Equal(t, limit-admitted.Load(), l.peek(c).Remaining, c.Name)
	}
}

// split returns a check whose key is on server, and one whose key is not.
func split(t *testing.T, l limiter, server *redistest.Server) (on, off core.Check) {
	t.Helper()
	direct := server.Client()
	for i := range 40 {
		c := core.Check{Key: strconv.Itoa(i), Limit: core.FixedWindow(1000, day)}
		l.recovers(c)
		l.allow(c)
		if len(direct.Keys(ctx, "hg:{"+c.Key+"}:f1d").Val()) > 0 {
			on = c
		} else {
			off = c
		}
	}
	require.True(t, on.Key != "" && off.Key != "")
	return on, off
}

func TestOneShardHangs(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (redis.UniversalClient, *redistest.Server){
		"cluster": func(t *testing.T) (redis.UniversalClient, *redistest.Server) {
			c := redistest.StartCluster(t, 3, 0)
			return c.Client(), c.Servers[1]
		},
		"ring": func(t *testing.T) (redis.UniversalClient, *redistest.Server) {
			r := redistest.StartRing(t, 3)
			return r.Client(), r.Servers[1]
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, shard := start(t)
			l := open(t, core.Config{Redis: client, Timeout: time.Second}, nil)
			hung, healthy := split(t, l, shard)
			shard.Pause()

			// These finish while the first call to the hung shard still waits.
			stuck := make(chan core.Decision)
			go func() { stuck <- l.allow(hung) }()
			together(8, func(int) { assert.NoError(t, l.allow(healthy).StoreErr) })
			require.Error(t, (<-stuck).StoreErr)

			var results [2]core.Decision
			hung.Result, healthy.Result = &results[0], &results[1]
			assert.True(t, l.allow(hung, healthy).Allowed)
			require.Error(t, results[0].StoreErr)
			require.NoError(t, results[1].StoreErr)
			assert.EqualValues(t, 990, results[1].Remaining)

			assert.Equal(t, core.Unavailable, l.allow(healthy, under(hung, core.FailClosed)).Reason)
			assert.Eventually(t, func() bool { return l.peek(healthy).Remaining == 990 }, generous, time.Millisecond,
				"the healthy shard's charge is given back")

			shard.Resume()
			l.recovers(hung)
		})
	}
}

// replicated waits until master's replica has all of its writes.
func replicated(t *testing.T, master *redistest.Server, key string) {
	t.Helper()
	conn := master.Client().Conn()
	defer func() { assert.NoError(t, conn.Close()) }()
	require.NoError(t, conn.Set(ctx, key, 1, time.Minute).Err())
	require.EqualValues(t, 1, conn.Wait(ctx, 1, 4*time.Second).Val())
}

func TestMasterIsKilled(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (redis.UniversalClient, *redistest.Server){
		"sentinel": func(t *testing.T) (redis.UniversalClient, *redistest.Server) {
			s := redistest.StartSentinel(t)
			return s.Client(), s.Master
		},
		"cluster": func(t *testing.T) (redis.UniversalClient, *redistest.Server) {
			c := redistest.StartCluster(t, 3, 1)
			return c.Client(), c.MasterOf("{alice}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, master := start(t)
			l := open(t, core.Config{Redis: client, Timeout: brief}, nil)
			l.recovers(tenAnHour)
			require.Equal(t, 4, l.admitted(4, tenAnHour))
			replicated(t, master, "{alice}")

			master.Kill()
			require.Error(t, l.peek(tenAnHour).StoreErr)
			l.recovers(tenAnHour) // sooner than go-redis would reload the slots by itself
			assert.Equal(t, 6, l.admitted(10, tenAnHour))
		})
	}
}

func TestCallAcrossShardsWaitsOutAStall(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	ring := redistest.StartRing(t, 1)
	l := open(t, core.Config{Redis: ring.Client(), Timeout: timeout}, nil)
	var checks []core.Check
	for i := range 32 {
		checks = append(checks, core.Check{Key: strconv.Itoa(i), Limit: tenAnHour.Limit})
	}
	require.NoError(t, l.allow(checks...).StoreErr)
	ring.Servers[0].Pause()
	time.AfterFunc(timeout/2, ring.Servers[0].Resume)
	assert.NoError(t, l.allow(checks...).StoreErr)
}

func TestCloseLetsACallAcrossShardsFinish(t *testing.T) {
	t.Parallel()
	f := startFaulty(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": f.Addr}})
	t.Cleanup(func() { _ = ring.Close() })
	sent := make(chan struct{}, 9)
	l := open(t, core.Config{Redis: ring, Hooks: []core.Hooks{{Batch: func(int) { sent <- struct{}{} }}}}, nil)
	f.Delay(50 * time.Millisecond)
	go func() {
		<-sent
		_ = l.Close()
	}()
	d := l.allow(tenAnHour, core.Check{Key: "everyone", Limit: core.FixedWindow(100, day)})
	assert.True(t, d.Allowed && d.StoreErr == nil, "%+v", d)
}
