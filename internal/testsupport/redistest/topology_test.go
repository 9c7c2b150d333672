package redistest_test

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestServerPausesAndRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := server.Client()
	require.NoError(t, add(t, client))
	require.Positive(t, server.CPU())

	server.Pause()
	hasty := client.WithTimeout(50 * time.Millisecond)
	eventually(t, func() bool { return os.IsTimeout(hasty.Ping(t.Context()).Err()) })
	server.Resume()
	require.NoError(t, client.Save(t.Context()).Err())

	server.Restart()
	require.ErrorIs(t, client.Get(t.Context(), "n").Err(), redis.Nil)
}

func TestTLSServerRefusesPlainText(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	require.NoError(t, add(t, server.Client()))
	server.TLS = nil
	require.Error(t, add(t, server.Client()))
}

func TestOneMasterIsACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1, 0)
	require.NoError(t, add(t, cluster.Client()))
	require.ErrorContains(t, cluster.Servers[0].Client().MGet(t.Context(), "a", "b").Err(), "CROSSSLOT")
}

func TestSlotMigratesInSteps(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	require.NoError(t, cluster.Client().MSet(t.Context(), "{a}1", 1, "{a}2", 2).Err())

	migration := cluster.BeginMigration("{a}", nil)
	require.Equal(t, 1, migration.MoveKeys(1))
	require.Same(t, migration.From, cluster.MasterOf("{a}"))
	require.ErrorContains(t, migration.From.Client().Get(t.Context(), "{a}3").Err(), "ASK")

	migration.Finish()
	require.Same(t, migration.To, cluster.MasterOf("{a}"))
	require.EqualValues(t, 2, migration.To.Client().Exists(t.Context(), "{a}1", "{a}2").Val())
}

func TestClusterFailsOver(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 1)
	master := cluster.MasterOf("n")
	master.Kill()
	eventually(t, func() bool { return cluster.MasterOf("n") != master })
	promoted := cluster.MasterOf("n").Client()
	eventually(t, func() bool { return add(t, promoted) == nil })
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	client, replica := sentinel.Client(), sentinel.Replica.Client()
	require.NoError(t, add(t, client))
	eventually(t, func() bool { return replica.Get(t.Context(), "n").Val() == "1" })
	sentinel.Master.Kill()
	eventually(t, func() bool { return add(t, client) == nil })
	require.Equal(t, "2", replica.Get(t.Context(), "n").Val())
}

func TestRingUsesEveryShard(t *testing.T) {
	t.Parallel()
	ring := redistest.StartRing(t, 3)
	require.Equal(t, 3, shardsUsed(t, ring.Client(), ring.Servers, "key"))
}

func TestNutcrackerHonoursHashTagsIfAsked(t *testing.T) {
	t.Parallel()
	for hashTag, want := range map[bool]int{true: 1, false: 3} {
		proxy := redistest.StartNutcracker(t, 3, hashTag)
		require.Equal(t, want, shardsUsed(t, proxy.Client(), proxy.Servers, "{tag}"))
	}
}

// shardsUsed writes a pipeline of keys, and counts the servers that got some.
func shardsUsed(t *testing.T, client redis.Cmdable, servers []*redistest.Server, prefix string) (used int) {
	pipe := client.Pipeline()
	for i := range 50 {
		pipe.Incr(t.Context(), prefix+strconv.Itoa(i))
	}
	_, err := pipe.Exec(t.Context())
	require.NoError(t, err)
	for _, s := range servers {
		if s.Client().DBSize(t.Context()).Val() > 0 {
			used++
		}
	}
	return used
}
