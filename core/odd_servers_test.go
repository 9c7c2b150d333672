package core_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// imitation returns a client for which server runs testdata/lua/name before each script.
func imitation(t *testing.T, server *redistest.Server, name string) *redis.Client {
	t.Helper()
	lua, err := os.ReadFile("testdata/lua/" + name)
	require.NoError(t, err)
	client := server.Client()
	client.AddHook(redistest.PrefixScripts(string(lua)))
	return client
}

func TestServerForbidsTimeInScripts(t *testing.T) {
	t.Parallel()
	// The server's clock is far from ours, to show which of the two is used.
	const ahead = 400 * day
	server := redistest.Start(t)
	connect := func() *redis.Client {
		client := imitation(t, server, "no_time.lua")
		client.AddHook(redistest.ShiftClock(ahead))
		return client
	}
	require.ErrorContains(t, connect().Eval(ctx, "return redis.call('TIME')", nil).Err(), "not allowed from script")
	require.WithinDuration(t, time.Now().Add(ahead), connect().Time(ctx).Val(), time.Minute)

	t.Run("every kind counts", func(t *testing.T) { assertSharedCounts(t, connect) })
	t.Run("on the server's clock", func(t *testing.T) {
		l := openWatched(t, core.Config{Redis: connect(), Timeout: patient})
		d := decidedByRedis(t, l, tenAnHour)
		assert.WithinDuration(t, time.Now().Add(ahead), d.ResetAt.Add(-d.ResetAfter), time.Minute)

		timePassed := func() bool { return l.peek(tenAnHour).ResetAfter < d.ResetAfter-100*time.Millisecond }
		assert.Eventually(t, timePassed, eventually, poll, "the clock stands still")
		l.assertNoOutage()
	})
	t.Run("a fleet is exact", func(t *testing.T) {
		var f fleet
		for i := range f {
			f[i] = open(t, core.Config{Redis: connect(), Timeout: time.Minute}, nil)
			require.NoError(t, f[i].peek(tenAnHour).StoreErr)
		}
		fleetStories["exactly the limit"](t, f)
	})
}

func TestServerWithWrongNumbersIsReported(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"pack_32_bits.lua", "unpack_single_precision.lua"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			client := imitation(t, redistest.Start(t), fault)
			const roundTrip = "return (struct.unpack('>I7', struct.pack('>I7', 2^40 + 1)))"
			got, err := client.Eval(ctx, roundTrip, nil).Int64()
			require.NoError(t, err)
			require.NotEqual(t, int64(1<<40+1), got, "the imitation has no fault")

			l := openWatched(t, core.Config{Redis: client, Timeout: patient})
			first := l.allow(under(tenAnHour, core.FailClosed))
			require.Error(t, first.StoreErr)
			assert.Equal(t, core.Unavailable, first.Reason)
			assert.Equal(t, 10, l.admitted(15, tenAnHour), "FailLocal counts")

			require.Eventually(t, func() bool { return l.log.errors() > 0 }, eventually, poll, "nothing was logged")
			assert.Contains(t, strings.ToLower(l.log.String()), "wrong")
			// The server answers probes, and that must not pass for a recovery.
			for range 100 {
				require.Error(t, l.peek(tenAnHour).StoreErr)
				time.Sleep(poll)
			}
			assert.Equal(t, 1, l.log.errors(), l.log.String())
		})
	}
}
