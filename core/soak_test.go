//go:build soak

package core_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

var (
	soakSeed = flag.Uint64("seed", 1, "picks the soak's faults and load")
	soakTime = flag.Duration("soak", 2*time.Minute, "how long the random faults go on")
)

const (
	soakLimit   = 300
	soakTimeout = 250 * time.Millisecond // the default
)

// soak is steady load on keys that keep being used up and replaced.
type soak struct {
	limiters [2]limiter
	// era changes around each loss of Redis's state, and is odd meanwhile. It is
	// part of every key, so the keys of even eras are those whose state survived.
	era atomic.Int64

	mu        sync.Mutex
	admitted  map[core.Check]int
	decisions int
	slowest   time.Duration
	degraded  []time.Duration
}

// startSoak runs the load until the test ends, and then judges it.
func startSoak(t *testing.T, connect dial) *soak {
	logging.Disable()
	s := &soak{admitted: map[core.Check]int{}}
	for i := range s.limiters {
		s.limiters[i] = open(t, core.Config{Redis: connect(), Timeout: soakTimeout, OnFailure: core.FailClosed}, nil)
	}
	var load sync.WaitGroup
	start, names := time.Now(), slices.Sorted(maps.Keys(algorithms))
	for caller := range 32 {
		load.Go(func() {
			rng := rand.New(rand.NewPCG(*soakSeed, uint64(caller)))
			for t.Context().Err() == nil && time.Since(start) < *soakTime+time.Minute {
				// The keys live for a second, about as long as it takes to use them up twice.
				era := s.era.Load()
				key := fmt.Sprint(era, " ", time.Since(start)/time.Second, " ", rng.IntN(8))
				s.call(s.limiters[caller%2], era, core.Check{Key: key, Limit: algorithms[pick(rng, names...)](soakLimit, 365*day)})
				time.Sleep(500 * time.Microsecond)
			}
		})
	}
	t.Cleanup(func() {
		load.Wait()
		full := 0
		for check, n := range s.admitted {
			assert.LessOrEqual(t, n, soakLimit, "%+v", check)
			full += n / soakLimit
		}
		assert.Positive(t, full, "no key reached its limit")
		require.NotEmpty(t, s.degraded)
		slices.Sort(s.degraded)
		t.Logf("%d decisions, %d degraded (median %v), slowest %v; %d of %d keys reached the limit",
			s.decisions, len(s.degraded), s.degraded[len(s.degraded)/2], s.slowest, full, len(s.admitted))
	})
	return s
}

func (s *soak) call(l limiter, era int64, check core.Check) {
	start := time.Now()
	d := l.allow(check)
	took := time.Since(start)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decisions, s.slowest = s.decisions+1, max(s.slowest, took)
	if d.StoreErr != nil {
		s.degraded = append(s.degraded, took)
	} else if d.Allowed && era%2 == 0 && s.era.Load() == era {
		s.admitted[check]++
	}
}

// recovery is how long it takes until Redis decides for both limiters.
func (s *soak) recovery() time.Duration {
	start := time.Now()
	for _, l := range s.limiters {
		l.recovers(tenAnHour)
	}
	return time.Since(start).Round(time.Millisecond)
}

func TestSoakRandomFaults(t *testing.T) {
	f := startFaulty(t)
	s := startSoak(t, func() redis.UniversalClient {
		client := redis.NewClient(&redis.Options{Addr: f.Addr})
		t.Cleanup(func() { _ = client.Close() })
		return client
	})
	admin := f.server.Client()
	do := func(args ...any) func() { return func() { require.NoError(t, admin.Do(ctx, args...).Err()) } }
	faults := []struct {
		name       string
		begin, end func()
	}{
		{"hang", f.Hang, f.Heal},
		{"refuse", f.Refuse, f.Heal},
		{"mute", f.Mute, f.Heal},
		{"freeze", f.server.Pause, f.server.Resume},
		{"slow", func() { f.Delay(soakTimeout - 10*time.Millisecond) }, f.Heal},
		{"lost reply", f.DropNextReply, f.Heal},
		{"dead connections", f.DropIdle, f.Heal},
		{"script flush", do("script", "flush"), f.Heal},
		{"out of memory", do("config", "set", "maxmemory", 1), do("config", "set", "maxmemory", 0)},
		{"restart", func() { s.era.Add(1); f.server.Kill() }, func() { f.server.Restart(); s.era.Add(1) }},
	}
	rng, recoveries := rand.New(rand.NewPCG(*soakSeed, 0)), map[string][]time.Duration{}
	for end := time.Now().Add(*soakTime); time.Now().Before(end); {
		time.Sleep(time.Duration(rng.Int64N(int64(1500 * time.Millisecond))))
		fault := pick(rng, faults...)
		fault.begin()
		time.Sleep(time.Duration(rng.Int64N(int64(pick(rng, time.Second/3, time.Second, 4*time.Second)))))
		fault.end()
		recoveries[fault.name] = append(recoveries[fault.name], s.recovery())
	}
	for _, name := range slices.Sorted(maps.Keys(recoveries)) {
		t.Logf("%-16s %2d times, back on Redis after at most %v", name, len(recoveries[name]), slices.Max(recoveries[name]))
	}
}

func TestSoakFailover(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (connect dial, master *redistest.Server, replicas []*redistest.Server){
		"sentinel": func(t *testing.T) (dial, *redistest.Server, []*redistest.Server) {
			s := redistest.StartSentinel(t)
			return dialer(s.Client), s.Master, []*redistest.Server{s.Replica}
		},
		"cluster": func(t *testing.T) (dial, *redistest.Server, []*redistest.Server) {
			c := redistest.StartCluster(t, 3, 1)
			return dialer(c.Client), c.MasterOf("{alice}"), c.Servers[3:]
		},
	} {
		for range 3 {
			t.Run(name, func(t *testing.T) {
				connect, master, replicas := start(t)
				var roles []*redis.Client
				for _, replica := range replicas {
					roles = append(roles, replica.Client())
				}
				s := startSoak(t, connect)
				time.Sleep(2 * time.Second)
				s.era.Add(1)
				master.Kill()
				require.Eventually(t, func() bool {
					return slices.ContainsFunc(roles, func(c *redis.Client) bool {
						role, _ := c.Do(ctx, "role").Slice()
						return len(role) > 0 && role[0] == "master"
					})
				}, time.Minute, 5*time.Millisecond)
				t.Logf("back on Redis %v after the promotion", s.recovery())
				s.era.Add(1)
				time.Sleep(2 * time.Second)
			})
		}
	}
}
