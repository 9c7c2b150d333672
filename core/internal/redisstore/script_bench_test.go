package redisstore

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/internal/redistest"
)

// BenchmarkScript measures Redis's share of a call, in batches of a fixed size.
func BenchmarkScript(b *testing.B) {
	server := redistest.Start(b)
	s := New(Config{Client: server.Client(), Prefix: "hg:", Timeout: time.Minute, OnBatch: func(int) {}})
	for _, size := range []int{1, 80} {
		for kind := algo.Bucket; kind <= algo.Log; kind++ {
			b.Run(strconv.Itoa(size)+"/"+kindLetters[kind:kind+1], func(b *testing.B) {
				spec := algo.Spec{Kind: kind, N: 1e5, Cap: 1e5, Period: algo.Year.Span(), Calendar: algo.Calendar{Unit: algo.Year}}
				w, cpu := newWorker(s.root), server.CPU()
				for b.Loop() {
					batch := newBatch(s.elapsed(), time.Minute)
					for range size {
						ops := []algo.Op{{Name: "ip", Key: strconv.Itoa(rand.IntN(10_000)), Spec: spec, Cost: 1}}
						batch.add(job{mode: algo.Take}, ops, s.counters(ops, nil), 1)
					}
					w.flight = flight{batch: batch, busy: size > 1}
					w.send()
					require.NoError(b, w.err)
					batch.release()
				}
				b.ReportMetric(float64(server.CPU()-cpu)/float64(b.N*size), "redis-ns/call")
			})
		}
	}
}
