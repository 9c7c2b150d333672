package main

import (
	"slices"
	"time"

	"github.com/headgate/headgate/core"
)

// ampleLimit is far above what a run uses. Slices shrink as an allowance runs low.
const ampleLimit = 1_000_000_000

func prefetching(a algorithm) algorithm {
	return func(n int64, per time.Duration) core.Limit { return a(n, per).Prefetch() }
}

var prefetchingWindow = headgate("SlidingWindow+Prefetch", prefetching(core.SlidingWindow))

// besidePrefetching returns a rival, and then each algorithm that can prefetch.
func besidePrefetching(other contender) []contender {
	return []contender{
		other,
		headgate("TokenBucket+Prefetch", prefetching(core.TokenBucket)),
		headgate("FixedWindow+Prefetch", prefetching(core.FixedWindow)),
		prefetchingWindow,
		headgate("Quota+Prefetch", prefetching(monthlyQuota)),
	}
}

// prefetchScenarios each have the rival that does best at such work without Prefetch.
func prefetchScenarios() []scenario {
	scenarios := slices.Concat(prefetchRedisScenarios, prefetchHTTPScenarios())
	for i := range scenarios {
		scenarios[i].prefetch = true
		scenarios[i].limit = ampleLimit
	}
	return scenarios
}

var prefetchRedisScenarios = []scenario{
	{
		name: "prefetch-1-key", callers: 1, keys: 1,
		topology: standalone, driver: inBulk, timing: steady, contenders: besidePrefetching(ulule), target: speedUp(100),
	},
	{
		name: "prefetch-30-keys", headline: "One caller, 30 keys", callers: 1, keys: 30,
		topology: standalone, driver: inBulk, timing: steady, contenders: besidePrefetching(ulule), target: speedUp(100),
	},
	{
		name: "prefetch-fleet", headline: "A fleet of 32, 100 skewed tenants: Redis µs a decision (shorter is better)",
		callers: 32, keys: 100, skewed: true, topology: standalone, driver: asFleet,
		// Every instance's first slices end in the warm-up, so the run pays for as many refunds as it leaves.
		timing:     timing{warmUp: 2 * time.Second, run: 3 * time.Second},
		contenders: besidePrefetching(ulule), basis: byRedisCPU, target: redisCPUAtMost(0.25, ulule),
	},
	{
		name: "prefetch-cluster", headline: "Cluster, 256 callers, 100 tenants", callers: 256, keys: 100,
		topology: cluster, driver: inBulk, timing: steady, contenders: besidePrefetching(ululePipelined), target: speedUp(10),
	},
	{
		name: "prefetch-million-keys", headline: "A million keys, each seen once", callers: 256, keys: 1_000_000,
		topology: standalone, driver: onceEach, timing: timing{warmUp: steady.warmUp, run: untilDone},
		contenders: []contender{slidingWindow.as(baseline), ululePipelined, prefetchingWindow}, target: keeps(90),
		aside: aside{label: "heap growth", value: func(s sample) float64 { return s.heapGrowth }, format: megabytes},
	},
}

func prefetchHTTPScenarios() []scenario {
	std := onNetHTTP.prefetchingUnderWrk()
	std.headline = "HTTP on net/http, 128 connections, 10 tenants"
	return []scenario{
		std, onGin.prefetchingUnderWrk(), onEcho.prefetchingUnderWrk(), onEcho5.prefetchingUnderWrk(),
		onFiber.prefetchingUnderWrk(), onFiber3.prefetchingUnderWrk(),
	}
}

func (f framework[M]) prefetchingUnderWrk() scenario {
	other := f.withUlule(ululePipelined.name, pipelinedUlule)
	ours := f.withHeadgate("headgate+Prefetch", prefetching(core.SlidingWindow))
	return scenario{
		name: "prefetch-http-" + f.name, callers: 128, keys: 10,
		topology: standalone, driver: overHTTP, timing: steady, contenders: f.against(other, ours), target: keeps(90),
	}
}
