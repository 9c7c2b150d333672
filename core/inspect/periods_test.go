package inspect_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func closed(t *testing.T, inspector *inspect.Inspector, q inspect.Query, from, until time.Time) (found []inspect.ClosedPeriod) {
	require.NoError(t, inspector.ScanClosed(t.Context(), q, from, until, func(p inspect.ClosedPeriod) { found = append(found, p) }))
	return found
}

// soon is far enough ahead for a test to charge its callers first.
func soon() time.Time { return time.Now().Add(2 * time.Second).Truncate(time.Millisecond).UTC() }

// endingAt is a check of a quota whose present period ends at end.
func endingAt(end time.Time, key string, cost int64) core.Check {
	return core.Check{Name: "api", Key: key, Limit: core.Quota(100, core.Minute).AnchoredAt(end), Cost: cost}
}

func TestScanClosedListsEachCallerOnce(t *testing.T) {
	for topology, start := range map[string]func(*testing.T) redis.UniversalClient{
		"standalone": func(t *testing.T) redis.UniversalClient { return redistest.Start(t).Client() },
		"ring":       func(t *testing.T) redis.UniversalClient { return redistest.StartRing(t, 2).Client() },
		"cluster":    func(t *testing.T) redis.UniversalClient { return redistest.StartCluster(t, 3, 0).Client() },
	} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			limiter, inspector := open(t, start(t))
			end := soon()
			later, long := end.Add(100*time.Millisecond), strings.Repeat("x", 200)
			spend(t, limiter, endingAt(end, "idle", 1))
			spend(t, limiter, endingAt(end, "active", 2))
			spend(t, limiter, endingAt(end, "reset while idle", 3))
			spend(t, limiter, endingAt(end, "reset while active", 4))
			spend(t, limiter, endingAt(end, "blocked", 5))
			spend(t, limiter, endingAt(end, long, 6))
			spend(t, limiter, endingAt(later, "later anchor", 7))
			spend(t, limiter, endingAt(end.Add(40*time.Second), "still open", 8))
			spend(t, limiter, core.Check{Name: "other rule", Key: "idle", Limit: endingAt(end, "", 0).Limit})
			spend(t, limiter, core.Check{Name: "api", Key: "no quota", Limit: core.FixedWindow(5, time.Minute)})

			time.Sleep(time.Until(later)) // for the periods to end on Redis's clock
			for _, key := range []string{"active", "reset while active", "new", long} {
				spend(t, limiter, endingAt(end, key, 50))
			}
			require.NoError(t, limiter.Reset(t.Context(), endingAt(end, "reset while idle", 0), endingAt(end, "reset while active", 0)))
			require.NoError(t, limiter.Block(t.Context(), time.Hour, endingAt(end, "blocked", 0)))

			api := inspect.Query{Name: "api"}
			var bill []string
			for _, p := range closed(t, inspector, api, end, later) {
				assert.Equal(t, end, p.End)
				if p.Hashed {
					p.Key = "hashed"
				}
				bill = append(bill, fmt.Sprint(p.Key, ": ", p.Used))
			}
			assert.ElementsMatch(t, []string{"idle: 1", "active: 2", "reset while idle: 3", "reset while active: 4", "blocked: 5", "hashed: 6"}, bill)

			assert.Equal(t, []inspect.ClosedPeriod{{Name: "api", Key: "later anchor", Period: time.Minute, End: later, Used: 7}},
				closed(t, inspector, api, later, later.Add(time.Hour)))
			assert.Equal(t, []inspect.ClosedPeriod{{Name: "api", Key: long, Period: time.Minute, End: end, Used: 6}},
				closed(t, inspector, inspect.Query{Keys: []string{long}}, end, later))
			assert.Len(t, closed(t, inspector, inspect.Query{}, time.Time{}, later), 7, "with the other rule")

			var inUse []string
			for _, c := range scan(t, inspector, inspect.Query{Name: "api", Keys: []string{"active", "blocked", "reset while idle"}}) {
				inUse = append(inUse, fmt.Sprint(c.Key, ": ", c.Used))
			}
			assert.ElementsMatch(t, []string{"active: 50", "blocked: 0"}, inUse, "the keys beside a counter are no counters")
		})
	}
}

func TestScanClosedDoesNotMixPeriods(t *testing.T) {
	server := redistest.StartMiniredis(t)
	limiter, inspector := open(t, server.Client())
	first := func(month time.Month) time.Time { return time.Date(2031, month, 1, 0, 0, 0, 0, time.UTC) }
	use := func(key string, cost int64) {
		spend(t, limiter, core.Check{Name: "api", Key: key, Limit: core.Quota(100, core.Month), Cost: cost})
	}
	server.SetTime(first(time.January))
	use("left in January", 1)
	use("skipped February", 2)
	use("stayed", 3)
	server.SetTime(first(time.February))
	use("stayed", 4)
	server.SetTime(first(time.March))
	use("skipped February", 5)

	assert.Equal(t, []inspect.ClosedPeriod{{Name: "api", Key: "stayed", Period: 31 * 24 * time.Hour, End: first(time.March), Used: 4}},
		closed(t, inspector, inspect.Query{}, first(time.March), first(time.April)))
}

// afterScan is a go-redis hook that can change each page of a SCAN.
type afterScan func(*redis.ScanCmd)

func (afterScan) DialHook(next redis.DialHook) redis.DialHook { return next }

func (afterScan) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (change afterScan) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if page, ok := cmd.(*redis.ScanCmd); ok {
			change(page)
		}
		return err
	}
}

func TestScanClosedFindsACallerWhoIsResetMeanwhile(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	limiter, inspector := open(t, client)
	end := soon()
	spend(t, limiter, endingAt(end, "alice", 3))
	time.Sleep(time.Until(end))

	wasReset := false
	client.AddHook(afterScan(func(page *redis.ScanCmd) {
		if !wasReset {
			wasReset = true
			assert.NoError(t, limiter.Reset(t.Context(), endingAt(end, "alice", 0)))
			page.SetVal(nil, 0) // one key went before SCAN reached it, and the other came after SCAN had passed
		}
	}))
	assert.Len(t, closed(t, inspector, inspect.Query{}, end, end.Add(time.Second)), 1)
}

func TestScanClosedRejectsAnEmptyRange(t *testing.T) {
	_, inspector := open(t, redistest.Start(t).Client())
	now := time.Now()
	assert.ErrorContains(t, inspector.ScanClosed(t.Context(), inspect.Query{}, now, now, nil), "must be the earlier")
}
