package core_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/redistest"
)

// subject is a counter under test: its rule, its check, and the model's state.
type subject struct {
	rule
	shadow bool
	check  core.Check
	model  counter
}

// story is one seeded run against both stores and the model.
type story struct {
	*testing.T
	rng      *rand.Rand
	clock    *clock
	stores   [2]limiter
	subjects []*subject
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func TestStoresAgreeWithEachOtherAndTheModel(t *testing.T) {
	client := redistest.Start(t).Client()
	for seed := range uint64(60) {
		runStory(t, client, seed)
	}
}

func runStory(t *testing.T, client *redis.Client, seed uint64) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		s := story{T: t, rng: rand.New(rand.NewPCG(seed, 1)), clock: newClock()}
		s.stores[0] = open(t, core.Config{}, s.clock)
		s.stores[1] = open(t, core.Config{Redis: client}, s.clock)
		for i := range 3 {
			s.subjects = append(s.subjects, s.newSubject(fmt.Sprint(seed, "-", i)))
		}
		for range 150 {
			s.step()
		}
	})
}

func (s *story) newSubject(key string) *subject {
	sub := &subject{check: core.Check{Key: key}, shadow: s.rng.IntN(6) == 0}
	sub.algorithm = pick(s.rng, "TokenBucket", "FixedWindow", "SlidingWindow", "SlidingLog")
	// Long enough that no real TTL ends during a run.
	sub.period = pick(s.rng, time.Minute, 97*time.Second+time.Microsecond, time.Hour, 366*24*time.Hour).Microseconds()
	s.setCount(sub, pick[int64](s.rng, 1, 3, 10, 97, 1_000_000_000_007, core.MaxCount/4))
	return sub
}

func (s *story) setCount(sub *subject, n int64) {
	sub.n, sub.burst = n, n
	limit := algorithms[sub.algorithm](n, duration(sub.period))
	if sub.algorithm == "TokenBucket" {
		sub.burst = pick(s.rng, n, n/3+1, min(2*n, core.MaxCount))
		limit = limit.WithBurst(sub.burst)
	}
	if sub.shadow {
		limit = limit.Shadow()
	}
	sub.check.Limit = limit
}

func duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }

func (s *story) step() {
	sub := pick(s.rng, s.subjects...)
	switch roll := s.rng.IntN(100); {
	case roll < 25:
		s.clock.micros.Add(pick(s.rng, 1, s.rng.Int64N(sub.period/20), s.rng.Int64N(sub.period/2), sub.period))
	case roll < 27:
		s.clock.micros.Add(-s.rng.Int64N(30e6))
	case roll < 30:
		s.setCount(sub, min(pick(s.rng, sub.n/2+1, 2*sub.n), core.MaxCount))
	case roll < 32:
		sub.model = counter{}
		for _, l := range s.stores {
			require.NoError(s, l.Reset(ctx, sub.check))
		}
	case roll < 40:
		s.decide(false, sub)
	case roll < 75:
		s.decide(true, sub)
	default:
		s.decide(true, s.subjects[s.rng.IntN(2):]...)
	}
}

func (s *story) cost(sub *subject) int64 {
	return pick(s.rng, 1, 1, 1+s.rng.Int64N(sub.burst/4+1), 1+s.rng.Int64N(sub.burst+1))
}

// decide makes one call on both stores, and holds its answers to the model's.
func (s *story) decide(charge bool, subjects ...*subject) {
	checks, now, allowed := make([]core.Check, len(subjects)), s.clock.micros.Load(), true
	for i, sub := range subjects {
		checks[i] = costing(sub.check, s.cost(sub))
		allowed = allowed && (sub.shadow || sub.fits(now, checks[i].Cost))
	}
	var answers [2][]core.Decision
	for at, l := range s.stores {
		answers[at] = make([]core.Decision, len(checks)+1)
		for i := range checks {
			checks[i].Result = &answers[at][i]
		}
		call := l.peek
		if charge {
			call = l.allow
		}
		answers[at][len(checks)] = call(checks...)
	}
	require.Equal(s, answers[0], answers[1], "memory and Redis, on %v", checks)
	require.Equal(s, allowed, answers[0][len(checks)].Allowed, "%v", checks)

	for i, sub := range subjects {
		cost := checks[i].Cost
		fits := sub.fits(now, cost)
		if charge && allowed && fits {
			sub.model = sub.model.at(sub.rule, now).charged(cost)
		}
		s.verify(sub, answers[0][i], cost, fits)
	}
}

func (sub *subject) fits(now, cost int64) bool {
	return sub.model.at(sub.rule, now).remaining(sub.rule) >= cost
}

// verify checks one check's figures from both sides.
func (s *story) verify(sub *subject, d core.Decision, cost int64, fits bool) {
	now, about := s.clock.micros.Load(), fmt.Sprintf("%v, cost %d: %+v", sub.check.Limit, cost, d)
	require.Equal(s, fits, d.Allowed && !d.ShadowRefused, about)
	require.Equal(s, sub.model.at(sub.rule, now).remaining(sub.rule), d.Remaining, about)
	firstFit := func(wait time.Duration, cost int64) {
		if wait > 99*365*24*time.Hour { // longer waits are not told apart
			return
		}
		require.True(s, sub.fits(now+wait.Microseconds(), cost), about)
		require.True(s, wait == 0 || !sub.fits(now+wait.Microseconds()-1, cost), about)
	}
	firstFit(d.ResetAfter, sub.burst)
	if cost <= sub.burst && !fits {
		firstFit(d.RetryAfter, cost)
	} else {
		require.Zero(s, d.RetryAfter, about)
	}
}
