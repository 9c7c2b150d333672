package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// BenchmarkMillionCounters gives the figures in docs/operating.md. It runs the built command, to see its memory.
func BenchmarkMillionCounters(b *testing.B) {
	program := filepath.Join(b.TempDir(), "headgate")
	require.NoError(b, exec.Command("go", "build", "-o", program, ".").Run())
	server := redistest.Start(b, "--slowlog-log-slower-than", "500", "--slowlog-max-len", "10000")
	client := server.Client()
	fillMillion(b, client)

	for _, line := range []string{"top", "status user77"} {
		b.Run(line, func(b *testing.B) {
			require.NoError(b, client.Do(b.Context(), "slowlog", "reset").Err())
			var peakKB int64
			for b.Loop() {
				command := exec.Command(program, append(strings.Fields(line), "--redis", "redis://"+server.Addr)...)
				require.NoError(b, command.Run())
				peakKB = max(peakKB, command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			var slowest time.Duration
			for _, entry := range client.SlowLogGet(b.Context(), -1).Val() {
				slowest = max(slowest, entry.Duration)
			}
			b.ReportMetric(float64(peakKB)/1024, "peak-MB")
			b.ReportMetric(slowest.Seconds()*1000, "slowest-redis-ms")
		})
	}
}

// fillMillion has a limiter make one counter, and copies it.
func fillMillion(b *testing.B, client redis.UniversalClient) {
	limiter, err := core.New(core.Config{Redis: client, Timeout: 5 * time.Second, OnFailure: core.FailClosed})
	require.NoError(b, err)
	defer limiter.Close()
	_, err = limiter.Allow(b.Context(), core.Check{Name: "api", Key: "user0", Limit: core.SlidingWindow(100, time.Hour)})
	require.NoError(b, err)
	value, err := client.Get(b.Context(), "hg:{user0}api:s1h").Result()
	require.NoError(b, err)
	for thousand := range 1000 {
		pairs := map[string]string{}
		for i := range 1000 {
			pairs[fmt.Sprintf("hg:{user%d}api:s1h", thousand*1000+i)] = value
		}
		require.NoError(b, client.MSet(b.Context(), pairs).Err())
	}
}
