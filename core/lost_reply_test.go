package core_test

import (
	"context"
	"io"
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

// loseReply runs call, and cuts the proxies' connections once Redis has counted
// want. They refuse new ones until call has returned, so it cannot be sent again.
func loseReply(proxies redistest.Proxies, direct limiter, check core.Check, want int64, call func()) {
	direct.t.Helper()
	proxies.Each((*redistest.Proxy).Hold)
	var caller sync.WaitGroup
	caller.Go(call)
	direct.awaitStored(check, want)
	proxies.Each((*redistest.Proxy).Refuse)
	caller.Wait()
	proxies.Each((*redistest.Proxy).Heal)
}

// behindNutcracker runs story with a limiter that reaches its one shard through
// nutcracker and then a proxy, and another that reaches it directly.
func behindNutcracker(t *testing.T, cfg core.Config, story func(l, direct limiter, proxies redistest.Proxies)) {
	nutcracker := redistest.StartFaultyNutcracker(t, 1)
	cfg.Redis = nutcracker.Client()
	direct := open(t, core.Config{Redis: nutcracker.Servers[0].Client()}, nil)
	story(open(t, cfg, nil), direct, nutcracker.Proxies)
}

func TestReplyLostBehindNutcrackerIsChargedOnce(t *testing.T) {
	t.Parallel()
	sideBySide(t, builtInPolicies, func(t *testing.T, policy core.FailurePolicy) {
		behindNutcracker(t, core.Config{OnFailure: policy}, func(l, direct limiter, proxies redistest.Proxies) {
			want := map[core.Check]int64{}
			for _, check := range steadyChecks("acme", 1000) {
				l.recovers(check)
				l.spendOnRedis(check, 1)
				var d core.Decision
				loseReply(proxies, direct, check, 101, func() { d = l.allow(costing(check, 100)) })
				require.Error(t, d.StoreErr)
				assert.Equal(t, policy != core.FailClosed, d.Allowed, check.Name)
				if d.Allowed {
					want[check] = 101
				} else if check.Name == "Quota" { // Only a quota is sure to have a receipt, and so a refund.
					want[check] = 1
				}
			}

			l.recovers(bystander)
			require.NoError(t, l.Close()) // It pays whatever the limiter thinks it owes.
			for check, used := range want {
				assert.Equal(t, used, direct.stored(check), check.Name)
			}
		})
	})
}

func TestReplyToASettleLostBehindNutcrackerCountsOnce(t *testing.T) {
	t.Parallel()
	sideBySide(t, map[string]int64{"refund": 10, "overrun": 150}, func(t *testing.T, actual int64) {
		behindNutcracker(t, core.Config{}, func(l, direct limiter, proxies redistest.Proxies) {
			quota := core.Check{Key: "acme", Limit: steadyQuota(1000)}
			// An earlier charge loads the scripts, and would show a refund that is made twice.
			l.settle(l.reserve(costing(quota, 300)), 200)
			r := l.reserve(costing(quota, 100))

			loseReply(proxies, direct, quota, 200+actual, func() { l.settle(r, actual) })
			l.recovers(quota)
			require.NoError(t, l.Close())
			assert.Equal(t, 200+actual, direct.stored(quota))
		})
	})
}

func TestQuietShardLeavesReceipts(t *testing.T) {
	t.Parallel()
	sites := map[string]func(*testing.T) site{"ring": startRingSite, "cluster": startClusterSite}
	sideBySide(t, sites, func(t *testing.T, start func(*testing.T) site) {
		s := start(t)
		through := s.connect()
		l := open(t, core.Config{Redis: through.client}, nil)
		direct := open(t, core.Config{Redis: s.direct}, nil)
		for _, check := range steadyChecks("acme", 1000) {
			l.spendOnRedis(check, 1)
			time.Sleep(100 * time.Millisecond) // After this long, a connection counts as idle.

			// Only with a receipt can the call be sent again, and so be decided by Redis.
			through.proxies.Each((*redistest.Proxy).DropNextReply)
			l.spendOnRedis(check, 100)
			through.proxies.Each((*redistest.Proxy).Heal)
			assert.EqualValues(t, 101, direct.stored(check), check.Name)
		}
	})
}

// replyLoser is a client's hook that fails one pipeline after Redis has run it:
// the first after which isCharged reports true.
type replyLoser struct {
	isCharged func() bool
	lost      atomic.Bool
}

func (*replyLoser) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*replyLoser) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (r *replyLoser) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		if r.lost.Load() || !r.isCharged() {
			return err
		}
		r.lost.Store(true)
		for _, cmd := range cmds {
			cmd.SetErr(io.EOF)
		}
		return io.EOF
	}
}

// A slot that is migrating takes no receipt, so nothing can tell what became of a call whose reply is lost.
func TestCallOfUnknownOutcomeIsNotChargedAgain(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	direct := open(t, core.Config{Redis: cluster.Client()}, nil)
	quota := core.Check{Key: "acme", Limit: steadyQuota(1000)}
	loser := &replyLoser{isCharged: func() bool { return direct.stored(quota) > 1 }}
	client := cluster.Client()
	client.AddHook(loser)
	l := open(t, core.Config{Redis: client}, nil)
	// Had l made this call, it would have a receipt in the slot already.
	direct.spendOnRedis(quota, 1)
	l.recovers(quota)
	migration := cluster.BeginMigration("{acme}", nil)

	d := l.allow(costing(quota, 100))
	require.True(t, loser.lost.Load())
	require.Error(t, d.StoreErr, "the call had a receipt after all")
	assert.True(t, d.Allowed)

	migration.Finish()
	l.recovers(quota)
	require.NoError(t, l.Close()) // It pays whatever the limiter thinks it owes.
	assert.EqualValues(t, 101, direct.stored(quota))
}
