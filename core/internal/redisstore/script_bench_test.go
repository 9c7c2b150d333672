package redisstore

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// BenchmarkScript measures Redis's share of a call, in runs of a fixed size. Many runs share a
// round trip, so that system calls do not hide the script.
func BenchmarkScript(b *testing.B) {
	const callsPerFlight = 400
	server := redistest.Start(b)
	s := newSender(open(b, server.Client(), nil).root)
	for _, size := range []int{1, 80} {
		for kind := algo.Bucket; kind <= algo.Log; kind++ {
			b.Run(strconv.Itoa(size)+"/"+KindLetters[kind:kind+1], func(b *testing.B) {
				spec := algo.Spec{Kind: kind, N: 1e5, Cap: 1e5, Period: algo.Year.Span(), Calendar: algo.Calendar{Unit: algo.Year}}
				cpu := server.CPU()
				for b.Loop() {
					var runs []*run
					for range callsPerFlight / size {
						requests := make([]*request, size)
						for i := range requests {
							requests[i] = requestFor(algo.Take, algo.Op{Name: "ip", Key: strconv.Itoa(rand.IntN(10_000)), Spec: spec, Cost: 1})
						}
						runs = append(runs, pack(requests, anyKeys)...)
					}
					sendTogether(b, s, runs)
				}
				b.ReportMetric(float64(server.CPU()-cpu)/float64(b.N*callsPerFlight), "redis-ns/call")
			})
		}
	}
}
