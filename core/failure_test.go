package core_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// brief is the timeout of tests that wait for it to pass. Their bounds are
// generous: they tell it from go-redis's own five seconds, and no more.
const (
	brief    = 400 * time.Millisecond
	generous = 3 * time.Second
)

var tenAnHour = core.Check{Name: "rule", Key: "alice", Limit: core.FixedWindow(10, time.Hour)}

// faulty is a server, a proxy before it, and a client of the proxy on default options.
type faulty struct {
	*redistest.Proxy
	server *redistest.Server
	client *redis.Client
}

func startFaulty(t *testing.T) faulty {
	t.Helper()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr})
	t.Cleanup(func() { _ = client.Close() })
	return faulty{proxy, server, client}
}

// used is how much of c's limit Redis has counted.
func (f faulty) used(t *testing.T, c core.Check) int64 {
	t.Helper()
	d := open(t, core.Config{Redis: f.server.Client()}, nil).peek(c)
	require.NoError(t, d.StoreErr)
	return d.Limit - d.Remaining
}

// down returns a limiter whose Redis refuses connections.
func down(t *testing.T, cfg core.Config) limiter {
	t.Helper()
	f := startFaulty(t)
	f.Refuse()
	cfg.Redis, cfg.Timeout = f.client, 20*time.Millisecond
	return open(t, cfg, nil)
}

func under(c core.Check, policy core.FailurePolicy) core.Check {
	c.OnFailure = policy
	return c
}

type openForPaying struct{}

func (openForPaying) Fallback(f core.Failure) core.Fallback {
	if f.Key == "paying" && f.Err != nil {
		return core.FailOpen
	}
	return core.FailClosed
}

func TestFailurePolicies(t *testing.T) {
	t.Parallel()
	l := down(t, core.Config{})
	assert.Equal(t, 10, l.admitted(15, tenAnHour), "FailLocal is the default")
	d := l.allow(tenAnHour)
	assert.Equal(t, core.OverLimit, d.Reason)
	require.Error(t, d.StoreErr)
	assert.NotErrorIs(t, d.StoreErr, context.DeadlineExceeded, "that would pass for the caller's own")

	d = l.allow(under(tenAnHour, core.FailOpen))
	assert.Equal(t, core.Decision{Allowed: true, Name: "rule", StoreErr: d.StoreErr}, d)
	assert.Equal(t, core.TooCostly, l.allow(costing(under(tenAnHour, core.FailOpen), 11)).Reason)

	d = l.allow(under(tenAnHour, core.FailClosed))
	assert.Equal(t, core.Decision{Reason: core.Unavailable, Name: "rule", StoreErr: d.StoreErr}, d)
	assert.True(t, l.allow(core.Check{Limit: tenAnHour.Limit.Shadow(), OnFailure: core.FailClosed}).Allowed)
	assert.NoError(t, l.allow(core.Check{Limit: core.Unlimited(), OnFailure: core.FailClosed}).StoreErr)

	require.Error(t, l.Reset(ctx, tenAnHour))
	require.NoError(t, l.Close()) // which waits for the log
	assert.Equal(t, 1, l.log.errors(), "an outage is logged once")
}

func TestOwnFailurePolicy(t *testing.T) {
	t.Parallel()
	l := down(t, core.Config{OnFailure: openForPaying{}})
	assert.True(t, l.allow(core.Check{Key: "paying", Limit: tenAnHour.Limit}).Allowed)
	assert.False(t, l.allow(tenAnHour).Allowed)
	assert.True(t, l.allow(under(tenAnHour, core.FailLocal)).Allowed, "the check's own comes first")
}

func TestMixedPoliciesStayAllOrNothing(t *testing.T) {
	t.Parallel()
	l := down(t, core.Config{})
	closed := core.Check{Name: "login", Limit: tenAnHour.Limit, OnFailure: core.FailClosed}
	assert.Zero(t, l.admitted(5, core.Check{Limit: core.Unlimited()}, tenAnHour, closed))
	assert.EqualValues(t, 10, l.peek(tenAnHour).Remaining)
}

func TestOutage(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct{ begin, end func(faulty) }{
		"hangs":   {func(f faulty) { f.Hang() }, func(f faulty) { f.Heal() }},
		"refuses": {func(f faulty) { f.Refuse() }, func(f faulty) { f.Heal() }},
		"freezes": {func(f faulty) { f.server.Pause() }, func(f faulty) { f.server.Resume() }},
		"dies":    {func(f faulty) { f.server.Kill() }, func(f faulty) { f.server.Restart() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, health := startFaulty(t), make(chan error, 9)
			hooks := []core.Hooks{{Health: func(_ string, err error) { health <- err }}}
			l := open(t, core.Config{Redis: f.client, Timeout: brief, OnFailure: core.FailOpen, Hooks: hooks}, nil)
			l.recovers(tenAnHour)

			fault.begin(f)
			start := time.Now()
			together(32, func(int) {
				for range 200 { // over a minute's worth, without a breaker
					d := l.allow(tenAnHour)
					assert.True(t, d.Allowed && d.StoreErr != nil)
				}
			})
			assert.Less(t, time.Since(start), 3*brief+generous)
			require.Error(t, <-health)
			assert.LessOrEqual(t, f.Conns(), 16)

			fault.end(f)
			require.NoError(t, <-health, "it closes with no traffic")
			assert.NoError(t, l.allow(tenAnHour).StoreErr)
			assert.EqualValues(t, 1, f.used(t, tenAnHour), "calls that arrive after their callers left are dropped")
			require.NoError(t, l.Close())
			assert.Equal(t, 1, l.log.errors())
			assert.Contains(t, l.log.String(), "Redis is back")
		})
	}
}

func TestCallersThatHangUpOpenNoBreaker(t *testing.T) {
	t.Parallel()
	f := startFaulty(t)
	l := open(t, core.Config{Redis: f.client}, nil)
	check := core.Check{Limit: core.FixedWindow(1000, time.Hour)}
	l.allow(check)
	f.server.Pause()
	for range 100 {
		hasty, cancel := context.WithTimeout(ctx, 2*time.Millisecond)
		_, err := l.Allow(hasty, check)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	f.server.Resume()
	assert.NoError(t, l.allow(check).StoreErr)
	assert.Less(t, f.used(t, check), int64(20), "those still queued are not sent")
	assert.Empty(t, l.log.String())
}

func TestLostReplyIsChargedOnce(t *testing.T) {
	t.Parallel()
	for _, limit := range append(countingLimits(10), core.InFlight(10)) {
		for _, pause := range []time.Duration{0, 100 * time.Millisecond} {
			f := startFaulty(t)
			l := open(t, core.Config{Redis: f.client}, nil)
			check := core.Check{Limit: limit}
			l.reserve(check)
			time.Sleep(pause)
			f.DropNextReply()
			d := l.reserve(check).Decision
			assert.EqualValues(t, 2, f.used(t, check), limit)

			_, per := limit.Rate()
			_, periodEnd := limit.PeriodAt(time.Now())
			if hasReceipt := pause > 0 || per == 0 || !periodEnd.IsZero(); hasReceipt {
				require.NoError(t, d.StoreErr, "%v after %v", limit, pause)
				assert.EqualValues(t, 8, d.Remaining, limit)
			}
		}
	}
}

func TestWaitingCallsShareARoundTrip(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var batches, calls int
	f := startFaulty(t)
	l := open(t, core.Config{Redis: f.client, Hooks: []core.Hooks{{Batch: func(n int) {
		mu.Lock()
		defer mu.Unlock()
		batches, calls = batches+1, calls+n
	}}}}, nil)
	f.Delay(20 * time.Millisecond)
	together(1000, func(i int) {
		assert.EqualValues(t, 9, l.allow(core.Check{Key: strconv.Itoa(i), Limit: tenAnHour.Limit}).Remaining)
	})
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, 1000, calls)
	assert.Less(t, batches, 100)
}
