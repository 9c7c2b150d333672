package main

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRedisCallsAreScriptsAndNotTheCommandsInThem(t *testing.T) {
	s := scenario{callers: 1, keys: 1, limit: ampleLimit, topology: standalone, contenders: []contender{ulule}}
	rows, err := s.play(1, 20*time.Millisecond)
	require.NoError(t, err)
	assert.InEpsilon(t, rows[0].rate, rows[0].redisCalls, 1e-9)
}

func TestOnceEachCallsEveryKeyOnceAndSeesWhatIsKept(t *testing.T) {
	const keys, keptBytes = 1_001, 10_000
	var kept sync.Map
	hoarder := contender{name: "hoarder", open: func(setup) decider {
		return func(_ context.Context, key string) error {
			if len(key) >= warmUpKeyBytes {
				return nil
			}
			_, seen := kept.LoadOrStore(key, make([]byte, keptBytes))
			return outcome(!seen, nil)
		}
	}}
	s := scenario{callers: 8, keys: keys, topology: inProcess, driver: onceEach, timing: timing{run: untilDone}, contenders: []contender{hoarder}}
	rows, err := s.play(1, time.Millisecond)
	require.NoError(t, err)
	assert.Zero(t, rows[0].uncounted)
	assert.InEpsilon(t, keys*keptBytes, rows[0].heapGrowth, 0.1)
	for _, key := range makeKeys(keys, 0) {
		_, seen := kept.Load(key)
		require.True(t, seen, key)
	}
}

func TestAFloodDoesNotWaitForAnswersAndReportsAdmissions(t *testing.T) {
	var calls atomic.Int64
	answer := make(chan struct{})
	require.NoError(t, within(func(sc *scope) error {
		f := startFlood(setup{scope: sc}, func(context.Context, string) error {
			calls.Add(1)
			<-answer
			return nil
		})
		got := f.during(func() *loadResult {
			assert.Eventually(t, func() bool { return calls.Load() >= 100 }, 10*time.Second, time.Millisecond)
			close(answer)
			assert.Eventually(t, func() bool { return f.faults.Load() > 0 }, 10*time.Second, time.Millisecond)
			return &loadResult{}
		})
		assert.ErrorIs(t, got.failure, errFloodFault)
		return nil
	}))
}

func TestABystanderIsJudgedOnItsTailAndItsFailures(t *testing.T) {
	r := result{scenario{target: undisturbed(10)}, []row{{roundTrip, sample{rate: 1, p50: 100, p99: 200}}}}
	assert.Equal(t, met, r.verdict(row{sample: sample{p50: 110, p99: 220}}))
	assert.Equal(t, missed, r.verdict(row{sample: sample{p50: 111, p99: 200}}))
	assert.Equal(t, missed, r.verdict(row{sample: sample{p50: 100, p99: 221}}))
	assert.Equal(t, missed, r.verdict(row{sample: sample{p50: 100, p99: 200, uncounted: 1}}))
}
