package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fleetResult() result {
	return result{fleetScenarios()[0], []row{
		{redisRate, sample{rate: 2, redisCPU: 20}},
		{ulule, sample{rate: 1, redisCPU: 10}},
		{tokenBucket, sample{rate: 3, redisCPU: 15}},
	}}
}

func TestTheFleetIsHeldAgainstBothRivals(t *testing.T) {
	r := fleetResult()
	costing := func(cpu float64) verdict { return r.verdict(row{sample: sample{redisCPU: cpu}}) }
	assert.Equal(t, met, costing(11))
	assert.Equal(t, missed, costing(11.01))

	r.rows[0].redisCPU = 10 // Now redis_rate sets the bound.
	assert.Equal(t, met, costing(8.5))
	assert.Equal(t, missed, costing(8.51))

	r.rows = r.rows[1:]
	assert.Equal(t, unjudged, costing(1))
}

func TestTheFleetsRowShowsBothRivals(t *testing.T) {
	assert.Equal(t, "| fleet | 32 | 2000 | 15.0 µs | redis_rate 20.0 µs, ulule 10.0 µs | 0.75x redis_rate's, 1.50x ulule's |",
		fleetResult().markdownCells())
}

func TestTheFleetsChartPutsTheCheapestFirst(t *testing.T) {
	var svg strings.Builder
	drawGroup(&svg, fleetResult(), 0)
	assert.Regexp(t, `(?s)shorter is better.*ulule.*width="195".*10\.0 µs.*TokenBucket.*redis_rate.*width="390"`, svg.String())
}

func TestAFleetHasAClientForEachCallerAndCountsAOFBytes(t *testing.T) {
	const written = "*3\r\n$3\r\nset\r\n$1\r\nk\r\n$1\r\nv\r\n"
	clients := make(map[redis.UniversalClient]bool)
	s := fleetScenarios()[1]
	s.keys = 10
	s.contenders = []contender{{name: "SET", open: func(env setup) decider {
		clients[env.rdb] = true
		return func(ctx context.Context, _ string) error { return env.rdb.Set(ctx, "k", "v", 0).Err() }
	}}}
	rows, err := s.play(1, 20*time.Millisecond)
	require.NoError(t, err)
	assert.Len(t, clients, s.callers+1, "one more client creates the keys")
	assert.InDelta(t, len(written), rows[0].aofBytes, 0.001)
}
