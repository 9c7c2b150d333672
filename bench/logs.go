package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed sortedset.lua
var sortedSetSource string

var sortedSet = contender{name: "sorted set", role: rival, open: func(s setup) decider {
	script := redis.NewScript(sortedSetSource)
	return func(ctx context.Context, key string) error {
		return outcome(script.Run(ctx, s.rdb, []string{"log:" + key},
			s.limit, time.Now().UnixMilli(), period.Milliseconds(), rand.Int64()).Bool())
	}
}}

// logScenarios time admissions and refusals apart. In a mix, the faster
// contender would be refused more often, and a refusal is less work.
func logScenarios() (logs []scenario) {
	var bySize []contender
	// Short logs have many keys, so that a run's admissions lengthen them little.
	for _, size := range []struct{ entries, keys int }{{5, 20_000}, {1_000, 500}, {100_000, 10}} {
		ours := filled(slidingLog, size.entries)
		admitting := scenario{
			name: fmt.Sprint("log-", size.entries), callers: 256, keys: size.keys, limit: 10_000_000,
			topology: standalone, contenders: []contender{filled(sortedSet, size.entries), ours},
			target: speedUp(1.5), optional: size.entries > 5,
		}
		full := admitting
		full.name, full.limit, full.refused = admitting.name+"-full", 0, true
		full.optional = true
		logs = append(logs, admitting, full)

		ours.name = fmt.Sprint(ours.name, "-", size.entries)
		bySize = append(bySize, ours)
	}
	// One caller, so that no two calls share the work on a key.
	return append(logs, scenario{
		name: "log-growth", optional: true, callers: 1, keys: 10, refused: true, topology: standalone,
		contenders: []contender{bySize[0].as(rival), bySize[len(bySize)-1]},
		target:     speedUp(0.8),
	})
}

// filled starts each of c's logs with that many entries. The scenario's limit is
// the room that is left above them.
func filled(c contender, entries int) contender {
	open := c.open
	var model *modelLog
	c.open = func(s setup) decider {
		s.limit += int64(entries)
		decide := open(s)
		if model == nil {
			model = writeModelLog(s, decide, entries)
		}
		model.copyToKeys(s)
		return decide
	}
	return c
}

// A modelLog is a log as its own contender wrote it. Copying it is much quicker
// than writing every key's in every round.
type modelLog struct{ name, dump string }

const modelKey = "192.0.2.1"

func writeModelLog(s setup, decide decider, entries int) *modelLog {
	ctx := context.Background()
	// One by one, since Headgate would store simultaneous requests as one entry.
	for range entries {
		s.check(decide(ctx, modelKey))
	}
	names, err := s.rdb.Keys(ctx, "*"+modelKey+"*").Result()
	s.check(err)
	if len(names) != 1 || s.rdb.ZCard(ctx, names[0]).Val() != int64(entries) {
		s.Fatalf("want one log of %d entries among %q", entries, names)
	}
	dump, err := s.rdb.Dump(ctx, names[0]).Result()
	s.check(errors.Join(err, s.rdb.Del(ctx, names[0]).Err()))
	return &modelLog{names[0], dump}
}

func (m *modelLog) copyToKeys(s setup) {
	ctx := context.Background()
	_, err := s.rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, key := range s.keys {
			p.RestoreReplace(ctx, strings.Replace(m.name, modelKey, key, 1), period, m.dump)
		}
		return nil
	})
	s.check(err)
}
