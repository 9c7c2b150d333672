package main

import (
	"context"
	"slices"
	"strings"
)

// warmUp readies the scenario's driver, and returns the run that is to be timed.
func (s scenario) warmUp(env setup, b backend, c contender, a app, decide decider, t timing) func() *loadResult {
	switch s.driver {
	case overHTTP:
		if t.warmUp > 0 {
			s.newLoad(decide, env.keys, 0).run(t.warmUp)
		}
		return func() *loadResult { return runWrk(env, a, s.callers, t.run) }
	case asFleet:
		return s.warmUpFleet(env, b, c, t)
	case onceEach:
		return s.warmUpOnOtherKeys(env, decide, t)
	default:
		return s.warmUpCallers(env, c, decide, t)
	}
}

func (s scenario) warmUpCallers(env setup, c contender, decide decider, t timing) func() *loadResult {
	if c.alone {
		s.callers = 1
	}
	if env.rdb != nil && !c.isHeadgate() {
		// A stride of round trips is long. Callers would end far apart, and leave a pipeline half empty.
		s.driver = callByCall
	}
	var f *flood
	if c.flooded {
		f = startFlood(env, decide)
	}
	if s.refused {
		decide = countingRefusals(decide)
	}
	if s.usedUpKeys > 0 {
		usedUp := env.keys[:s.usedUpKeys]
		touch(decide, slices.Repeat(usedUp, int(s.limit)))
		decide = countingRefusalsOf(usedUp, decide)
	}
	first, second := s.newLoad(decide, env.keys, 0), s.newLoad(decide, env.keys, 1)
	first.run(t.warmUp)
	timed := func() *loadResult { return second.run(t.run) }
	if c.flooded {
		return func() *loadResult { return f.during(timed) }
	}
	return timed
}

const (
	warmUpKeys     = 10_000
	warmUpKeyBytes = 20 // The padding tells them from the scenario's keys.
)

// warmUpOnOtherKeys opens the connections, and leaves the scenario's keys unseen.
func (s scenario) warmUpOnOtherKeys(env setup, decide decider, t timing) func() *loadResult {
	s.newLoad(decide, makeKeys(warmUpKeys, warmUpKeyBytes), 0).run(t.warmUp)
	timed := s.newLoad(func(ctx context.Context, key string) error {
		// A copy, so that a limiter which keeps the string is charged for it.
		return decide(ctx, strings.Clone(key))
	}, env.keys, 1)
	return func() *loadResult { return timed.run(t.run) }
}
