package core_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// dial makes a new client of one deployment.
type dial func() redis.UniversalClient

func dialer[C redis.UniversalClient](client func() C) dial {
	return func() redis.UniversalClient { return client() }
}

var topologies = map[string]func(*testing.T) dial{
	"standalone":      func(t *testing.T) dial { return dialer(redistest.Start(t).Client) },
	"sentinel":        func(t *testing.T) dial { return dialer(redistest.StartSentinel(t).Client) },
	"cluster":         func(t *testing.T) dial { return dialer(redistest.StartCluster(t, 3, 0).Client) },
	"ring":            func(t *testing.T) dial { return dialer(redistest.StartRing(t, 3).Client) },
	"crossslot":       func(t *testing.T) dial { return dialer(redistest.StartCluster(t, 1, 0).Servers[0].Client) },
	"proxy with tags": func(t *testing.T) dial { return dialer(redistest.StartNutcracker(t, 3, true).Client) },
	"proxy":           func(t *testing.T) dial { return dialer(redistest.StartNutcracker(t, 3, false).Client) },
}

// fleet is four limiters, each with a client of its own, as in four processes.
type fleet [4]limiter

// race has 64 goroutines make n calls each, and counts those admitted.
func (f fleet) race(n int, checks func(caller, call int) []core.Check) int {
	var admitted atomic.Int64
	together(64, func(caller int) {
		for call := range n {
			l := f[caller%len(f)]
			d := l.allow(checks(caller, call)...)
			assert.NoError(l.t, d.StoreErr)
			if d.Allowed {
				admitted.Add(1)
			}
		}
	})
	return int(admitted.Load())
}

func (f fleet) remaining(c core.Check) int { return int(f[0].peek(c).Remaining) }

// fleetStories hold on every topology.
var fleetStories = map[string]func(*testing.T, fleet){
	"slots, quota and refunds": slotsQuotaAndRefunds,
	"exactly the limit": func(t *testing.T, f fleet) {
		for name, algorithm := range algorithms {
			admitted := f.race(20, func(caller, call int) []core.Check {
				return []core.Check{{Name: t.Name(), Key: strconv.Itoa((caller + call) % 8), Limit: algorithm(50, day)}}
			})
			assert.Equal(t, 8*50, admitted, name)
		}
	},
	"one caller's counters": func(t *testing.T, f fleet) {
		checks := []core.Check{
			{Name: t.Name(), Limit: core.SlidingLog(500, day)},
			{Name: t.Name(), Limit: core.TokenBucket(100, day)},
			{Name: t.Name(), Limit: core.FixedWindow(300, day)},
		}
		assert.Equal(t, 100, f.race(5, func(int, int) []core.Check { return checks }))
		assert.Equal(t, 400, f.remaining(checks[0]))
		assert.Equal(t, 200, f.remaining(checks[2]))
	},
	"address, user and global": func(t *testing.T, f fleet) {
		for name, algorithm := range algorithms {
			check := func(key string, n int64) core.Check {
				return core.Check{Name: t.Name(), Key: key, Limit: algorithm(n, 30*day)}
			}
			global := check("global", 150)
			ip := func(i int) core.Check { return check("ip"+strconv.Itoa(i%16), 12) }
			user := func(i int) core.Check { return check("user"+strconv.Itoa(i%5), 35) }
			admitted := f.race(8, func(caller, call int) []core.Check {
				return []core.Check{global, ip(caller), user(caller + call)}
			})
			assert.InDelta(t, 125, admitted, 25, name)
			byIP, byUser := 0, 0
			for i := range 16 {
				byIP += 12 - f.remaining(ip(i))
			}
			for i := range 5 {
				byUser += 35 - f.remaining(user(i))
			}
			assert.Equal(t, []int{admitted, admitted, admitted}, []int{150 - f.remaining(global), byIP, byUser},
				"%s: refusals have cost nothing", name)

			require.NoError(t, f[1].Reset(ctx, global, ip(0)))
			assert.Equal(t, 150+12, f.remaining(global)+f.remaining(ip(0)), name)
		}
	},
}

func TestEveryTopology(t *testing.T) {
	t.Parallel()
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect := start(t)
			for name, story := range fleetStories {
				t.Run(name, func(t *testing.T) {
					var f fleet
					for i := range f {
						f[i] = open(t, core.Config{Redis: connect(), Timeout: time.Minute}, nil)
					}
					story(t, f)
				})
			}
		})
	}
}
