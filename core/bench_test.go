package core_test

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// These are for profiling. Comparisons with other limiters are in bench/.

var benchKeys = func() (keys [10_000]string) {
	for i := range keys {
		keys[i] = "user:" + strconv.Itoa(i)
	}
	return keys
}()

func BenchmarkInProcess(b *testing.B) {
	for name, algorithm := range algorithms {
		b.Run(name, func(b *testing.B) {
			l, err := core.New(core.Config{})
			require.NoError(b, err)
			limit := algorithm(1e6, time.Hour)
			for i := 0; b.Loop(); i++ {
				_, _ = l.Allow(ctx, core.Check{Name: "api", Key: benchKeys[i*7%len(benchKeys)], Limit: limit})
			}
		})
	}
}

func BenchmarkRedis(b *testing.B) {
	server := redistest.Start(b)
	for name, algorithm := range algorithms {
		for _, callers := range []int{1, 256} {
			b.Run(name+"/"+strconv.Itoa(callers), func(b *testing.B) {
				l, err := core.New(core.Config{Redis: server.Client()})
				require.NoError(b, err)
				defer l.Close()
				limit, cpu := algorithm(1e6, time.Hour), server.CPU()
				var started atomic.Int64
				together(callers, func(int) {
					for started.Add(1) <= int64(b.N) {
						_, _ = l.Allow(ctx, core.Check{Name: "api", Key: benchKeys[rand.IntN(len(benchKeys))], Limit: limit})
					}
				})
				b.ReportMetric(float64(server.CPU()-cpu)/float64(b.N), "redis-ns/op")
			})
		}
	}
}

func BenchmarkWithoutARoundTrip(b *testing.B) {
	client := redistest.Start(b).Client()
	for name, limit := range map[string]core.Limit{
		"flood":    core.SlidingWindow(10, time.Hour),
		"prefetch": core.SlidingWindow(1e12, time.Hour).Prefetch(),
	} {
		b.Run(name, func(b *testing.B) {
			l, err := core.New(core.Config{Redis: client})
			require.NoError(b, err)
			defer l.Close()
			b.ReportAllocs()
			for b.Loop() {
				_, _ = l.Allow(ctx, core.Check{Name: name, Key: "user:1", Limit: limit})
			}
		})
	}
}
