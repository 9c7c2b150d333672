package core_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// keyOf returns the one counter that a caller has in Redis.
func keyOf(t *testing.T, client *redis.Client, caller string) string {
	t.Helper()
	keys := client.Keys(ctx, "hg:{"+caller+"}*").Val()
	require.Len(t, keys, 1)
	return keys[0]
}

func TestDamagedKeyHeals(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	l := open(t, core.Config{Redis: client}, nil)
	for name, algorithm := range algorithms {
		for i, damage := range [][]string{
			{"set", "garbage"},
			{"set", ""},
			{"set", strings.Repeat("\x01\xff\xff\xff", 7)},
			{"set", strings.Repeat("\x81", 35)},
			{"lpush", "x"},
			{"hset", "f", "v"},
			{"zadd", "5", "stranger"},
			{"zadd", "0", strings.Repeat("\x01\xff", 11)},
		} {
			check := core.Check{Key: name + strconv.Itoa(i), Limit: algorithm(3, day)}
			l.allow(check)
			key := keyOf(t, client, check.Key)
			command := []any{damage[0], key}
			for _, arg := range damage[1:] {
				command = append(command, arg)
			}
			require.NoError(t, client.Del(ctx, key).Err())
			require.NoError(t, client.Do(ctx, command...).Err())

			together(20, func(n int) {
				c := check
				if n > 0 {
					c.Key += "-neighbour" + strconv.Itoa(n)
				}
				assert.EqualValues(t, 2, l.allow(c).Remaining, "%s %q", name, damage)
			})
			assert.Positive(t, client.PTTL(ctx, key).Val(), "%s %q", name, damage)
			assert.Equal(t, 2, l.admitted(5, check), "%s %q", name, damage)
		}
	}
	assert.Empty(t, l.log.String())
}

func TestLostTTLHeals(t *testing.T) {
	t.Parallel()
	client, c := redistest.Start(t).Client(), newClock()
	l := open(t, core.Config{Redis: client}, c)
	for name, algorithm := range algorithms {
		check := core.Check{Key: name, Limit: algorithm(2, time.Hour)}
		l.allow(check)
		key := keyOf(t, client, name)
		for _, allowed := range []bool{true, false} {
			require.True(t, client.Persist(ctx, key).Val())
			c.add(time.Minute) // to its next renewal
			assert.Equal(t, allowed, l.allow(check).Allowed, name)
			assert.Greater(t, client.PTTL(ctx, key).Val(), 59*time.Minute, name)
		}
		require.True(t, client.Persist(ctx, key).Val())
		c.add(2 * time.Hour)
		assert.Equal(t, 2, l.admitted(3, check), "%s: the TTL is only clean-up", name)
	}
}

func TestTTLOutlastsTheState(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	l := open(t, core.Config{Redis: client}, nil)
	bucket := func(n int64) core.Check {
		return core.Check{Key: "slow", Limit: core.TokenBucket(n, time.Minute).WithBurst(100), Cost: 100}
	}
	for _, check := range []core.Check{
		bucket(10),
		bucket(1), // refused, and refilling more slowly now
		{Key: "sliding", Limit: core.SlidingWindow(100, time.Minute), Cost: 100},
		{Key: "log", Limit: core.SlidingLog(1, time.Minute)},
	} {
		l.allow(check)
		ttl := client.PTTL(ctx, keyOf(t, client, check.Key)).Val()
		assert.GreaterOrEqual(t, ttl, l.peek(check).ResetAfter, check.Limit)
	}
}

// documentedUser creates the user of the ACL line in the docs, less some rights.
func documentedUser(t *testing.T, server *redistest.Server, without ...string) *redis.Client {
	t.Helper()
	page, err := os.ReadFile("../docs/failures.md")
	require.NoError(t, err)
	var command []any
	for _, word := range append(strings.Fields(regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindString(string(page))), without...) {
		command = append(command, word)
	}
	require.NoError(t, server.Client().Do(ctx, command...).Err())
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "headgate", Password: "secret"})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestDocumentedRightsAreEnough(t *testing.T) {
	t.Parallel()
	client := documentedUser(t, redistest.Start(t))
	for seed := range uint64(10) {
		runStory(t, client, seed)
	}
}

func TestRedisRefusesToWrite(t *testing.T) {
	t.Parallel()
	run := func(args ...any) func(*testing.T, *redistest.Server) {
		return func(t *testing.T, s *redistest.Server) { require.NoError(t, s.Client().Do(ctx, args...).Err()) }
	}
	for name, fault := range map[string]struct {
		begin, end func(*testing.T, *redistest.Server)
		fix        string
	}{
		"out of memory": {run("config", "set", "maxmemory", 1), run("config", "set", "maxmemory", 0), "raise maxmemory"},
		"read-only": {
			func(t *testing.T, s *redistest.Server) {
				master := redistest.NewProxy(t, s.Addr)
				master.Hang()
				host, port, _ := strings.Cut(master.Addr, ":")
				run("replicaof", host, port)(t, s)
			},
			run("replicaof", "no", "one"), "point the client at the master",
		},
		"no TIME":    {run("acl", "setuser", "headgate", "-time"), run("acl", "setuser", "headgate", "+time"), "+time"},
		"no ZADD":    {run("acl", "setuser", "headgate", "-zadd"), run("acl", "setuser", "headgate", "+zadd"), "+zadd"},
		"no EVALSHA": {run("acl", "setuser", "headgate", "-evalsha"), run("acl", "setuser", "headgate", "+evalsha"), "+evalsha"},
		"no keys":    {run("acl", "setuser", "headgate", "resetkeys"), run("acl", "setuser", "headgate", "~hg:*"), "~hg:*"},
		"wrong password": {
			func(t *testing.T, s *redistest.Server) {
				run("acl", "setuser", "headgate", "resetpass", ">other")(t, s)
				run("client", "kill", "user", "headgate")(t, s)
			},
			run("acl", "setuser", "headgate", ">secret"), "password",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			l := open(t, core.Config{Redis: documentedUser(t, server), OnFailure: core.FailClosed}, nil)
			checks := []core.Check{tenAnHour, {Name: "log", Limit: core.SlidingLog(10, time.Hour)}}
			require.True(t, l.allow(checks...).Allowed)

			fault.begin(t, server)
			for range 40 { // long enough for several probes
				assert.Equal(t, core.Unavailable, l.allow(checks...).Reason)
				time.Sleep(10 * time.Millisecond)
			}
			require.Eventually(t, func() bool { return l.log.errors() > 0 }, generous, time.Millisecond)
			assert.Equal(t, 1, strings.Count(l.log.String(), "\n"))
			_, fix, _ := strings.Cut(l.log.String(), " fix=")
			assert.Contains(t, fix, fault.fix, l.log.String())

			fault.end(t, server)
			l.recovers(tenAnHour)
			for _, c := range checks {
				assert.EqualValues(t, 9, l.peek(c).Remaining, "nothing was half written")
			}
		})
	}
}

func FuzzStoredValue(f *testing.F) {
	for _, seed := range []string{
		"", "7", "\x01" + strings.Repeat("\x00", 27), "\x81" + strings.Repeat("\x00", 34), strings.Repeat("\x01", 22), "\xff1234567",
		"\x01\x06\xdb\xe0\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x07\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff",
		"\x01\x06\xdb\xe0\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff",
	} {
		f.Add([]byte(seed))
	}
	client := redistest.Start(f).Client()
	f.Fuzz(func(t *testing.T, value []byte) {
		l := open(t, core.Config{Redis: client}, newClock())
		for _, limit := range append(countingLimits(5), core.InFlight(5), core.SlidingLog(2, day).WithLockout(day)) {
			check := core.Check{Key: "k", Limit: limit}
			require.NoError(t, client.FlushAll(ctx).Err())
			l.reserve(check)
			if key := keyOf(t, client, "k"); client.Type(ctx, key).Val() == "zset" {
				require.NoError(t, client.ZAdd(ctx, key, redis.Z{Member: value}).Err())
			} else {
				require.NoError(t, client.Set(ctx, key, value, 0).Err())
			}
			// Whatever it is taken to mean, Lua and Go take it the same way.
			before, d, after := l.peek(check), l.reserve(check).Decision, l.peek(check)
			require.NoError(t, d.StoreErr)
			require.Equal(t, before.Allowed, d.Allowed)
			require.Equal(t, after.Remaining, d.Remaining)
			require.True(t, d.Remaining >= 0 && d.Remaining < d.Limit && d.Allowed == (d.RetryAfter == 0), "%v: %+v", limit, d)
		}
	})
}

func TestNarrowRightsLeaveNothingHalfWritten(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := server.Client()
	for _, right := range []string{"-pexpire", "-zremrangebyscore", "-zadd", "-set"} {
		l := open(t, core.Config{Redis: documentedUser(t, server, right), OnFailure: core.FailClosed}, nil)
		r := l.reserve(
			core.Check{Limit: core.SlidingLog(5, day)}, core.Check{Limit: core.InFlight(5)}, core.Check{Limit: core.FixedWindow(5, day)},
		)
		assert.Equal(t, core.Unavailable, r.Decision.Reason, right)
		assert.Empty(t, admin.Keys(ctx, "hg:{%}*").Val(), right)
	}
}

func TestMissingRightToSortedSetsLeavesOtherLimitsOnRedis(t *testing.T) {
	t.Parallel()
	l := open(t, core.Config{Redis: documentedUser(t, redistest.Start(t), "-zadd")}, nil)
	for range 10 {
		require.Error(t, l.allow(core.Check{Limit: core.SlidingLog(5, day)}).StoreErr)
	}
	assert.NoError(t, l.allow(tenAnHour).StoreErr)
	require.NoError(t, l.Close())
	assert.Equal(t, 1, l.log.errors())
	assert.Contains(t, l.log.String(), "+zadd")
}
