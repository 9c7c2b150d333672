package main

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/internal/redistest"
)

func TestHistogramIsWithinOnePercentAtEveryScale(t *testing.T) {
	for d := time.Duration(1); d < longest; d += d/7 + 1 {
		var h histogram
		h.add(d)
		require.InEpsilon(t, d, h.quantile(0.5), 0.01)
	}
	var h histogram
	h.add(time.Hour)
	require.InEpsilon(t, longest, h.quantile(0.5), 0.01)
}

func TestQuantilesSpanMergedHistograms(t *testing.T) {
	var low, high histogram
	for d := range time.Duration(50) {
		low.add(1 + d)
		high.add(51 + d)
	}
	low.merge(&high)
	assert.EqualValues(t, 50, low.quantile(0.5))
	assert.EqualValues(t, 99, low.quantile(0.99))
}

func TestSummaryTakesMediansButKeepsEveryFailure(t *testing.T) {
	samples := []sample{{rate: 900, p99: 2}, {rate: 10, p99: 4, uncounted: 7}, {rate: 20, p99: 90}}
	assert.Equal(t, sample{rate: 20, p99: 4, uncounted: 7}, summarize(samples))
	assert.Equal(t, sample{rate: 455, p99: 3, uncounted: 7}, summarize(samples[:2]))
}

func TestTargetsAreHeldAgainstTheFastestRival(t *testing.T) {
	r := result{scenario{target: both(speedUp(2), noWorseP99)}, []row{
		{contender{rival: true}, sample{rate: 100, p99: 9}},
		{contender{rival: true}, sample{rate: 1000, p99: 5}},
		{contender{}, sample{rate: 9000}},
	}}
	judge := func(ours sample) string {
		ratio, verdict := r.judge(row{sample: ours})
		return ratio + " | " + verdict
	}
	assert.Equal(t, "2.00x | 2x, p99 no worse: met", judge(sample{rate: 2000, p99: 5}))
	assert.Equal(t, "1.99x | 2x, p99 no worse: MISSED", judge(sample{rate: 1999, p99: 5}))
	assert.Equal(t, "3.00x | 2x, p99 no worse: MISSED", judge(sample{rate: 3000, p99: 6}))
	r.rows = nil
	assert.Equal(t, "- | 2x, p99 no worse: no rival ran", judge(sample{rate: 3000}))
}

func TestLoadCountsOnlyAdmittedDecisions(t *testing.T) {
	var calls atomic.Int64
	admitThree := func(context.Context, string) error { return outcome(calls.Add(1) <= 3, nil) }
	got := scenario{callers: 8, distribution: uniform}.newLoad(admitThree, makeKeys(5)).run(time.Millisecond)
	assert.EqualValues(t, 3, got.admitted)
	assert.Equal(t, calls.Load()-3, got.uncounted)
	assert.ErrorIs(t, got.failure, errRefused)
}

func TestContendersReportRefusalsAndOutages(t *testing.T) {
	for _, c := range onRedis {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			require.NoError(t, within(func(sc *scope) error {
				decide, err := c.open(sc, server.Client(), 2)
				require.NoError(t, err)
				assert.NoError(t, decide(t.Context(), "a"))
				assert.NoError(t, decide(t.Context(), "a"))
				assert.ErrorIs(t, decide(t.Context(), "a"), errRefused)
				server.Kill()
				assert.Error(t, decide(t.Context(), "b"))
				return nil
			}))
		})
	}
}
