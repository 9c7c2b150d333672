package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestHistogramIsSmallAndKeepsEvenTheLongestCallWithoutAllocating(t *testing.T) {
	h := newHistogram()
	assert.Less(t, h.ByteSize(), 24<<10)
	assert.Zero(t, testing.AllocsPerRun(100, func() { record(h, time.Hour) }))
	assert.InEpsilon(t, longestLatency, h.ValueAtPercentile(50), 0.01)
}

func TestSummaryTakesMediansButKeepsEveryFailure(t *testing.T) {
	samples := []sample{{rate: 900, p99: 2}, {rate: 10, p99: 4, uncounted: 7}, {rate: 20, p99: 90}}
	assert.Equal(t, sample{rate: 20, p99: 4, uncounted: 7}, summarize(samples))
	assert.Equal(t, sample{rate: 455, p99: 3, uncounted: 7}, summarize(samples[:2]))
}

func TestTargetsAreHeldAgainstTheFastestRival(t *testing.T) {
	r := result{scenario{target: all(speedUp(2), noWorseP99)}, []row{
		{contender{role: rival}, sample{rate: 100, p99: 9}},
		{contender{role: rival}, sample{rate: 1000, p99: 5}},
		{contender{role: reference}, sample{rate: 8000}},
		{contender{}, sample{rate: 9000}},
	}}
	assert.Equal(t, "2.00x met", judge(r, sample{rate: 2000, p99: 5}))
	assert.Equal(t, "1.99x MISSED", judge(r, sample{rate: 1999, p99: 5}))
	assert.Equal(t, "3.00x MISSED", judge(r, sample{rate: 3000, p99: 6}))
	r.rows = nil
	assert.Equal(t, "- nothing to compare with", judge(r, sample{rate: 3000}))
}

func TestAdaptersAreJudgedByTheTimeThatTheyAdd(t *testing.T) {
	taking := func(ns float64) sample { return sample{rate: 1e9 / ns} }
	r := result{scenario{basis: byAddedTime, target: halfTheAddedTime}, []row{
		{contender{role: baseline}, taking(1000)},
		{contender{role: rival}, taking(2000)},
	}}
	assert.Equal(t, "4.00x met", judge(r, taking(1250)))
	assert.Equal(t, "1.66x MISSED", judge(r, taking(1600)))
}

func TestALoneCallerMayBeFivePercentSlowerThanTheFastestRival(t *testing.T) {
	r := result{scenario{basis: byLatency, target: p50Within(5)}, []row{
		{contender{role: rival}, sample{rate: 500, p50: 2000 * time.Microsecond}},
		{contender{role: rival}, sample{rate: 1000, p50: 1000 * time.Microsecond}},
	}}
	assert.Equal(t, "0.95x met", judge(r, sample{p50: 1050 * time.Microsecond}))
	assert.Equal(t, "0.95x MISSED", judge(r, sample{p50: 1051 * time.Microsecond}))
}

func judge(r result, ours sample) string {
	return times(r.ratio(row{sample: ours})) + " " + string(r.verdict(row{sample: ours}))
}

func TestLoadCountsOnlyTheAnswerThatItIsAbout(t *testing.T) {
	var calls atomic.Int64
	admitThree := func(context.Context, string) error { return outcome(calls.Add(1) <= 3, nil) }
	for _, d := range []driver{callByCall, inBulk} {
		s := scenario{callers: 8, driver: d}
		calls.Store(0)
		got := s.newLoad(admitThree, makeKeys(5, 0), 0).run(time.Millisecond)
		assert.EqualValues(t, 3, got.counted)
		assert.Equal(t, calls.Load()-3, got.uncounted)
		assert.ErrorIs(t, got.failure, errRefused)

		calls.Store(0)
		got = s.newLoad(countingRefusals(admitThree), makeKeys(5, 0), 0).run(time.Millisecond)
		assert.EqualValues(t, 3, got.uncounted)
	}
}

func TestAMixCountsBothAnswersAndShowsDrift(t *testing.T) {
	admitSome := func(_ context.Context, key string) error { return outcome(key == "fresh" || key == "refilled", nil) }
	decide := countingRefusalsOf([]string{"used up", "refilled"}, admitSome)
	assert.NoError(t, decide(t.Context(), "fresh"))
	assert.NoError(t, decide(t.Context(), "used up"))
	assert.ErrorIs(t, decide(t.Context(), "refilled"), errAdmitted)
	assert.ErrorIs(t, decide(t.Context(), "ran out"), errRefused)
}

func TestWrkErrorsDoNotCount(t *testing.T) {
	got, err := parseWrk("Requests/sec: 100\nresult 100 7 2 1000000 30 90\n")
	require.NoError(t, err)
	assert.EqualValues(t, 93, got.counted)
	assert.EqualValues(t, 9, got.uncounted)
	assert.Equal(t, time.Second, got.elapsed)
}

func TestContendersOnRedisReportRefusalsAndOutages(t *testing.T) {
	contenders := append(beside(redisRivals...), sortedSet, filled(sortedSet, 5), filled(slidingLog, 5))
	for _, s := range slices.Concat(httpScenarios(), prefetchHTTPScenarios()) {
		contenders = append(contenders, limiters(s)...)
	}
	for _, c := range contenders {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			require.NoError(t, within(func(sc *scope) error {
				// Without retries, the outage is reported at once.
				rdb := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1, DialerRetries: 1})
				sc.closeLater(rdb)
				decide := admitsTwice(t, c, setup{scope: sc, rdb: rdb})
				server.Kill()
				err := decide(t.Context(), "b")
				assert.Error(t, err)
				assert.NotErrorIs(t, err, errRefused)
				return nil
			}))
		})
	}
}

func TestContendersInProcessReportRefusals(t *testing.T) {
	for _, s := range slices.Concat(inProcessScenarios, adapterScenarios()) {
		for _, c := range limiters(s) {
			t.Run(s.name+"/"+c.name, func(t *testing.T) {
				require.NoError(t, within(func(sc *scope) error {
					assert.NoError(t, admitsTwice(t, c, setup{scope: sc})(t.Context(), "b"))
					return nil
				}))
			})
		}
	}
}

func limiters(s scenario) []contender {
	return slices.DeleteFunc(slices.Clone(s.contenders), func(c contender) bool { return c.role == baseline })
}

func admitsTwice(t *testing.T, c contender, env setup) decider {
	t.Helper()
	env.limit, env.keys = 2, []string{"a"}
	_, decide := c.start(env)
	assert.NoError(t, decide(t.Context(), "a"))
	assert.NoError(t, decide(t.Context(), "a"))
	assert.ErrorIs(t, decide(t.Context(), "a"), errRefused)
	return decide
}

func TestMarkdownReplacesOnlyWhatIsBetweenTheMarkers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	results := []result{{scenario{name: "work", headline: "Work", callers: 8, keys: 1, target: speedUp(2)}, []row{
		{contender{name: "other", role: rival}, sample{rate: 1000}},
		{contender{name: "headgate/A"}, sample{rate: 1500}},
		{contender{name: "headgate/B"}, sample{rate: 3000}},
	}}}
	require.NoError(t, os.WriteFile(path, []byte("before "+startMarker+"stale"+endMarker+" after"), 0o600))
	require.NoError(t, updatePage(path, "Here", results))
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Regexp(t, "(?s)^before "+startMarker+"\nHere.*"+endMarker+" after$", string(page))
	assert.NotContains(t, string(page), "stale")
	assert.Contains(t, string(page), "| work | 8 | 1 | 1.5k/s to 3.0k/s | other 1.0k/s | 1.50x to 3.00x | - | 2x | **missed** by A |")

	require.NoError(t, os.WriteFile(path, []byte(endMarker+startMarker), 0o600))
	assert.Error(t, updatePage(path, "Here", results))
}
