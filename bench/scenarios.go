package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A scenario is one kind of work, given to each of its contenders.
type scenario struct {
	name         string
	callers      int
	keys         int
	distribution distribution
	topology     topology
	contenders   []contender
	target       target

	// limit is each key's allowance for a period. It must be high enough to admit
	// a whole run, and low enough that a token bucket neither refills nor lets
	// its key expire between two requests: that would spare it work.
	limit int64
}

const period = 365 * 24 * time.Hour

var onRedis = slices.Concat(redisRivals, headgates)

var scenarios = []scenario{
	{
		name: "256-callers", callers: 256, keys: 10_000, limit: 100_000,
		distribution: uniform, topology: standalone, contenders: onRedis,
		target: both(speedUp(2), noWorseP99),
	},
	{
		name: "one-key", callers: 64, keys: 1, limit: 1_000_000_000,
		distribution: uniform, topology: standalone, contenders: onRedis,
		target: speedUp(3),
	},
	{
		name: "1-caller", callers: 1, keys: 10_000, limit: 100_000,
		distribution: uniform, topology: standalone, contenders: onRedis,
		target: speedUp(0.9),
	},
	{
		name: "three-checks", callers: 256, keys: 10_000, limit: 100_000,
		distribution: uniform, topology: standalone, contenders: threeChecks(),
		target: speedUp(2.5),
	},
	{
		name: "metrics", callers: 256, keys: 10_000, limit: 100_000,
		distribution: uniform, topology: standalone, contenders: metered(),
		target: speedUp(0.9),
	},
	{
		name: "in-process", callers: 1, keys: 500_000, limit: 10_000,
		distribution: uniform, topology: inProcess, contenders: headgates,
		target: both(noAllocation, bytesPerKey(128)),
	},
}

// A distribution returns one caller's way to pick among n keys.
type distribution func(source *rand.Rand, n int) (next func() int)

func uniform(source *rand.Rand, n int) func() int {
	return func() int { return source.IntN(n) }
}

// makeKeys returns n different keys, shaped like the addresses that limiters mostly see.
func makeKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)
	}
	return keys
}
