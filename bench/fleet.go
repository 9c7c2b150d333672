package main

import (
	"slices"
	"time"
)

// fleetPause is how long a fleet's caller rests between two calls, on average.
const fleetPause = time.Millisecond

// fleetScenarios are many quiet instances of a service, on one Redis. They have
// nothing to batch, and their pauses set the rate, so what differs between
// contenders is the cost to Redis.
func fleetScenarios() []scenario {
	cpu := scenario{
		name: "fleet", headline: "A fleet of 32 instances: Redis µs a decision (shorter is better)",
		callers: 32, keys: 2_000, limit: 100_000, topology: standalone, driver: asFleet,
		contenders: slices.Concat([]contender{ulule, redisRate}, headgates, []contender{quota.as(reference)}),
		basis:      byRedisCPU, target: all(redisCPUAtMost(1.1, ulule), redisCPUAtMost(0.85, redisRate)),
	}
	// Writing the AOF takes CPU, so the bytes are measured on another server.
	aof := cpu
	aof.name = "fleet-aof"
	aof.headline = ""
	aof.topology = withAOF
	aof.basis = byAOFBytes
	aof.target = aofBytesAtMost(100)
	return []scenario{cpu, aof}
}

// warmUpFleet gives each caller a client and a limiter of its own, and returns
// the run that is to be timed.
func (s scenario) warmUpFleet(env setup, b backend, c contender, t timing) func() *loadResult {
	first, second := s.newLoad(nil, env.keys, 0), s.newLoad(nil, env.keys, 1)
	for i := range s.callers {
		instance := env
		instance.rdb = b.connect(env.scope)
		decide := c.open(instance)
		first.callers[i].decide = decide
		second.callers[i].decide = decide
	}
	first.stagger = t.warmUp / 2 // Otherwise all instances' slices would end together.
	first.run(t.warmUp)
	return func() *loadResult { return second.run(t.run) }
}
