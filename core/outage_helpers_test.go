package core_test

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// outageTimeout is short enough to wait for, and a healthy server meets it on a busy machine.
const outageTimeout = time.Second

// bystander is a check that no test counts on. It shows whether Redis answers.
var bystander = core.Check{Name: "bystander", Limit: core.FixedWindow(1, time.Hour)}

// outageKinds differ in what becomes of a call: it never leaves, it leaves and is
// lost, or Redis charges it and the reply is lost.
var outageKinds = map[string]func(*redistest.Proxy){
	"refused": (*redistest.Proxy).Refuse,
	"hung":    (*redistest.Proxy).Hang,
	"mute":    (*redistest.Proxy).Mute,
}

// sideBySide runs a subtest for each case, all at once. These tests mostly
// wait for timeouts, and t.Parallel would run only one for each core.
func sideBySide[C any](t *testing.T, cases map[string]C, story func(t *testing.T, c C)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) { story(t, c) })
		})
	}
	running.Wait()
}

// outage is a server that a test can put out of reach.
type outage struct {
	faulty
	t     *testing.T
	fault func(*redistest.Proxy)
	// direct is a limiter that bypasses the fault, and so sees what Redis holds.
	direct limiter
}

func newOutage(t *testing.T, fault func(*redistest.Proxy)) outage {
	f := startFaulty(t)
	return outage{f, t, fault, open(t, core.Config{Redis: f.server.Client()}, nil)}
}

func forEveryOutage(t *testing.T, story func(t *testing.T, o outage)) {
	sideBySide(t, outageKinds, func(t *testing.T, fault func(*redistest.Proxy)) {
		story(t, newOutage(t, fault))
	})
}

// instance returns a connected limiter with a client of its own. A nil clock is the real one.
func (o outage) instance(cfg core.Config, c *clock) limiter {
	o.t.Helper()
	cfg.Redis = clientWith(o.t, &redis.Options{Addr: o.Addr})
	cfg.Timeout = outageTimeout
	l := open(o.t, cfg, c)
	l.recovers(bystander)
	return l
}

// begin starts the fault. The next calls are still sent, so their fate is not known.
func (o outage) begin() { o.fault(o.Proxy) }

// beginAndOpenBreakers starts the fault, and returns once the limiters no longer wait for Redis.
func (o outage) beginAndOpenBreakers(limiters ...limiter) {
	const failuresToOpen = 3
	o.begin()
	together(len(limiters), func(i int) {
		for range failuresToOpen {
			assert.Error(o.t, limiters[i].peek(bystander).StoreErr)
		}
	})
}

// end returns once Redis decides for l again.
func (o outage) end(l limiter) {
	o.t.Helper()
	o.Heal()
	l.recovers(bystander)
}

// steadyQuota is a quota whose period does not turn during a test.
func steadyQuota(n int64) core.Limit {
	return core.Quota(n, core.Year).AnchoredAt(time.Now().Add(-day).Truncate(time.Minute))
}

// steadyChecks are a check of n for each algorithm and for a quota. None earns anything back during a test.
func steadyChecks(key string, n int64) []core.Check {
	checks := []core.Check{{Name: "Quota", Key: key, Limit: steadyQuota(n)}}
	for _, name := range slices.Sorted(maps.Keys(algorithms)) {
		checks = append(checks, core.Check{Name: name, Key: key, Limit: algorithms[name](n, 365*day)})
	}
	return checks
}

// spendOnRedis charges cost, and stops the test unless Redis admitted it.
func (l limiter) spendOnRedis(check core.Check, cost int64) {
	l.t.Helper()
	d := l.allow(costing(check, cost))
	require.NoError(l.t, d.StoreErr, check.Name)
	require.True(l.t, d.Allowed, check.Name)
}

// stored is how much of check Redis has counted.
func (l limiter) stored(check core.Check) int64 {
	l.t.Helper()
	d := l.peek(check)
	assert.NoError(l.t, d.StoreErr)
	return d.Used
}

// awaitStored waits until Redis has counted want.
func (l limiter) awaitStored(check core.Check, want int64) {
	l.t.Helper()
	assert.EventuallyWithT(l.t, func(t *assert.CollectT) {
		assert.Equal(t, want, l.stored(check), "%s of %.40q", check.Name, check.Key)
	}, eventually, poll)
}

// warningsAbout counts the log's warnings and errors that name a rule. Close the limiter first.
func (l limiter) warningsAbout(rule string) (count int) {
	for line := range strings.Lines(l.log.String()) {
		if strings.Contains(line, rule) && !strings.Contains(line, "level=INFO") {
			count++
		}
	}
	return count
}

// shards are servers behind proxies.
type shards struct {
	proxies redistest.Proxies
	client  redis.UniversalClient // by way of the proxies
}

// site is a topology whose clients can each have faults of their own.
type site struct {
	servers []*redistest.Server
	direct  redis.UniversalClient
	connect func() shards
}

func startLoneSite(t *testing.T) site {
	server := redistest.Start(t)
	return site{[]*redistest.Server{server}, server.Client(), func() shards {
		proxies := redistest.NewProxies(t, server.Addr)
		return shards{proxies, clientWith(t, &redis.Options{Addr: proxies[0].Addr})}
	}}
}

func startRingSite(t *testing.T) site {
	ring := redistest.StartRing(t, 2)
	return site{ring.Servers, ring.Client(), func() shards {
		proxies := redistest.NewProxies(t, ring.Addrs()...)
		return shards{proxies, ring.ClientThrough(proxies)}
	}}
}

func startClusterSite(t *testing.T) site {
	cluster := redistest.StartCluster(t, 2, 0)
	return site{cluster.Servers, cluster.Client(), func() shards {
		proxies := redistest.NewProxies(t, cluster.Addrs()...)
		return shards{proxies, cluster.ClientThrough(proxies)}
	}}
}
