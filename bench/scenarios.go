package main

import (
	"fmt"
	"slices"
	"time"
)

// A scenario is one kind of work, given to each of its contenders.
type scenario struct {
	name       string
	headline   string // its title in the chart, if it is drawn
	callers    int
	keys       int
	keyBytes   int  // 0 leaves keys short
	skewed     bool // Keys are picked by Zipf's law, and not uniformly.
	refused    bool // Refusals count, and admissions do not.
	usedUpKeys int  // This many keys start used up. Their refusals count, as do the others' admissions.
	topology   topology
	driver     driver
	contenders []contender
	basis      basis
	target     target
	aside      aside
	optional   bool // It runs only with -all.
	prefetch   bool // Its judged contenders prefetch, so its figures are shown apart.

	// timing is set where -time could be too short to show a steady state.
	timing timing

	// limit is each key's allowance for a period. It must be high enough to admit
	// a whole run, and low enough that a token bucket neither refills nor lets
	// its key expire between two requests: that would spare it work.
	limit int64

	// keepKeys creates all contenders' keys once, side by side in one Redis.
	// Otherwise each run starts on an empty store.
	keepKeys bool
}

// A driver is a way to make and time calls.
type driver int

const (
	callByCall driver = iota
	inBulk            // for calls that take little longer than reading the clock
	overHTTP          // by wrk
	asFleet           // Each caller has its own client and limiter, and pauses between calls.
	onceEach          // The callers share out the keys, and the run ends when each has had one call.
)

const period = 365 * 24 * time.Hour

var onRedis = slices.Concat(redisRivals, headgates)

// beside returns the others, and then the constant-size algorithms.
func beside(others ...contender) []contender { return slices.Concat(others, constantSize) }

// allScenarios returns the scenarios that run with -all.
func allScenarios() []scenario {
	return slices.Concat(
		fleetScenarios(), redisScenarios, floodScenarios(), linkScenarios(), logScenarios(), httpScenarios(),
		inProcessScenarios, adapterScenarios(), outboundScenarios(), prefetchScenarios(), sweep(),
	)
}

// defaultScenarios returns the scenarios that run without -all.
func defaultScenarios() []scenario {
	return slices.DeleteFunc(allScenarios(), func(s scenario) bool { return s.optional })
}

var redisScenarios = []scenario{
	{
		name: "256-callers", headline: "Redis, 256 callers", callers: 256, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: beside(redisRivals...),
		target: all(speedUp(2.5), noWorseP99, halfTheRedisCPU),
	},
	{
		name: "64-callers", optional: true, callers: 64, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: beside(ululePipelined), target: speedUp(1.8),
	},
	{
		name: "8-callers", callers: 8, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: beside(redisRivals...), target: speedUp(1.2),
	},
	{
		name: "million-keys", optional: true, callers: 256, keys: 1_000_000, limit: 1_000, keepKeys: true,
		topology: standalone, contenders: beside(ululePipelined), target: speedUp(1.8),
	},
	{
		name: "one-key", headline: "Redis, one key, 64 callers", callers: 64, keys: 1, limit: 1_000_000_000,
		topology: standalone, contenders: onRedis, target: speedUp(3),
	},
	{
		// It has no target, because a real Redis is across a network. 1ms-link-1 judges that.
		name: "1-caller", callers: 1, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: onRedis,
	},
	{
		name: "three-checks", headline: "Redis, three limits on each request", callers: 256, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: threeChecks(), target: speedUp(2.3),
	},
	{
		name: "metrics", callers: 256, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: metered(), target: speedUp(0.9),
	},
	{
		name: "cluster", callers: 256, keys: 10_000, limit: 100_000,
		topology: cluster, contenders: beside(ulule, ululePipelined.as(reference)), target: speedUp(2),
	},
	{
		name: "redis-memory", callers: 64, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: beside(redisRate, ulule.as(reference)), basis: byMemory, target: noMoreMemory,
	},
}

func linkScenarios() []scenario {
	links := []scenario{{
		name: "1ms-link-1", callers: 1, keys: 10_000, limit: 100_000,
		topology: linkOf(time.Millisecond), contenders: slices.Concat([]contender{roundTrip}, onRedis),
		basis: byLatency, target: p50Within(5),
	}}
	for _, callers := range []int{8, 64, 256} {
		links = append(links, scenario{
			name: fmt.Sprint("1ms-link-", callers), optional: true, callers: callers, keys: 10_000, limit: 100_000,
			topology: linkOf(time.Millisecond), contenders: []contender{roundTrip, ululePipelined, slidingWindow},
			basis: byLatency, target: withinRoundTrips(1.3),
		})
	}
	return links
}

var inProcessScenarios = []scenario{
	{
		name: "in-process", optional: true, callers: 1, keys: 500_000, limit: 10_000,
		topology: inProcess, contenders: headgates, target: all(noAllocation, bytesPerKey(128)),
	},
	{
		name: "in-process-1", callers: 1, keys: 10_000, limit: 1_000_000,
		topology: inProcess, driver: inBulk, contenders: beside(goLimiter), target: speedUp(1),
	},
	{
		name: "in-process-2", callers: 2, keys: 10_000, limit: 1_000_000,
		topology: inProcess, driver: inBulk, contenders: beside(goLimiter), target: speedUp(2),
	},
}
