package main

import (
	"fmt"
	"slices"
)

// sweep returns optional scenarios that each change one thing in a store's usual work.
func sweep() []scenario {
	onServer := scenario{
		name: "sweep/redis", callers: 256, keys: 10_000, limit: 100_000,
		topology: standalone, contenders: []contender{ululePipelined, slidingWindow},
	}
	onCluster := onServer
	onCluster.name, onCluster.topology = "sweep/cluster", cluster
	local := scenario{
		name: "sweep/local", callers: 2, keys: 10_000, limit: 1_000_000,
		topology: inProcess, driver: inBulk, contenders: []contender{goLimiter, slidingWindow},
	}
	mixed := onServer.vary("mixed", func(s *scenario) {
		s.usedUpKeys = s.keys / 20
		// This is quick to use up, and the other keys last for three million calls.
		s.limit = 300
	})
	return slices.Concat(
		verbSweep(onServer), []scenario{mixed}, trafficSweep(onServer),
		verbSweep(onCluster),
		verbSweep(local), trafficSweep(local),
	)
}

func (s scenario) vary(name string, change func(*scenario)) scenario {
	s.name += "/" + name
	s.optional = true
	change(&s)
	return s
}

// verbSweep has each algorithm and verb, beside a rival that does the same.
func verbSweep(usual scenario) (varied []scenario) {
	allowing := usual.contenders[0]
	add := func(name string, ours contender, rivals ...contender) {
		varied = append(varied, usual.vary(name, func(s *scenario) { s.contenders = slices.Concat(rivals, []contender{ours}) }))
	}
	// Some rivals need Redis.
	ifRedis := func(c contender) []contender {
		if usual.driver == inBulk {
			return nil
		}
		return []contender{c}
	}
	add("token-bucket", tokenBucket, allowing)
	add("fixed-window", fixedWindow, allowing)
	add("sliding-window", slidingWindow, allowing)
	add("quota", quota, allowing)
	add("sliding-log", slidingLog, ifRedis(sortedSet)...)
	add("lockout", lockout, allowing)
	add("wait", waiting, allowing)
	add("peek", peeking, ifRedis(ululePeeking)...)
	add("allow-reset", resetting, ifRedis(ululeResetting)...)
	add("reserve-settle", settling)
	add("in-flight", inFlight)
	// Creating a key uses up a limit of 1.
	return append(varied,
		usual.vary("refused", func(s *scenario) { s.limit, s.refused = 1, true }),
		usual.vary("locked-out", func(s *scenario) {
			s.limit, s.refused, s.contenders = 1, true, []contender{allowing, lockout}
		}),
	)
}

// trafficSweep varies who calls, and with which keys.
func trafficSweep(usual scenario) (varied []scenario) {
	const hotLimit = 1_000_000_000 // for a key that takes much of a run's traffic
	for _, n := range []int{1, 8, 64, 512, 2048} {
		varied = append(varied, usual.vary(fmt.Sprint("callers-", n), func(s *scenario) {
			s.callers = n
			if n == 1 && s.driver != inBulk {
				s.contenders = append([]contender{ulule}, s.contenders...) // Pipelining gains nothing here.
			}
		}))
	}
	for _, n := range []int{1, 100, 1_000_000} {
		varied = append(varied, usual.vary(fmt.Sprint("keys-", n), func(s *scenario) { s.setKeys(n, hotLimit) }))
	}
	for _, n := range []int{10_000, 1_000_000} {
		varied = append(varied, usual.vary(fmt.Sprint("zipf-", n), func(s *scenario) {
			s.setKeys(n, hotLimit)
			s.skewed = true
		}))
	}
	return append(varied, usual.vary("long-keys", func(s *scenario) { s.keyBytes = 200 }))
}

func (s *scenario) setKeys(n int, limit int64) {
	s.keys, s.limit = n, limit
	s.keepKeys = n > 100_000 && s.driver != inBulk // A store in this process ends with its run.
}
