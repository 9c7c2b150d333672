package core_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// subject is a counter under test: its rule, its check, and the model's state.
type subject struct {
	rule
	shadow bool
	check  core.Check
	model  counter
	resets int
}

// story is one seeded run against both stores and the model.
type story struct {
	*testing.T
	rng      *rand.Rand
	clock    *clock
	stores   [2]limiter
	subjects []*subject
	calls    int
	open     []*booking
	rewinds  bool // the clock may step back
}

// booking is a reservation on both stores.
type booking struct {
	id           int
	at           int64
	reservations [2]*core.Reservation
	subjects     []*subject
	charged      []int64
	resets       []int
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func TestStoresAgreeWithEachOtherAndTheModel(t *testing.T) {
	client := redistest.Start(t).Client()
	for seed := range uint64(100) {
		runStory(t, client, seed)
	}
}

func runStory(t *testing.T, client *redis.Client, seed uint64) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		s := story{T: t, rng: rand.New(rand.NewPCG(seed, 1)), clock: newClock(), rewinds: seed%4 == 0}
		s.stores[0] = open(t, core.Config{}, s.clock)
		s.stores[1] = open(t, core.Config{Redis: client}, s.clock)
		s.stores[1].StopShortcutClock()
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
	sub.algorithm = pick(s.rng, "TokenBucket", "FixedWindow", "SlidingWindow", "SlidingLog", "Quota", "InFlight")
	// Long enough that no real TTL ends during a run.
	sub.period = pick(s.rng, time.Minute, 97*time.Second+time.Microsecond, time.Hour, 366*24*time.Hour).Microseconds()
	n := pick[int64](s.rng, 1, 3, 10, 97, 1_000_000_000_007, core.MaxCount/16)
	switch {
	case s.rewinds && (sub.algorithm == "Quota" || sub.algorithm == "InFlight"):
		sub.algorithm = "TokenBucket"
	case sub.algorithm == "Quota":
		sub.period = pick(s.rng, time.Hour, day).Microseconds()
	case sub.algorithm == "InFlight":
		n = min(n, 20)
	}
	if sub.algorithm != "InFlight" && s.rng.IntN(3) == 0 {
		sub.lockout = pick(s.rng, sub.period/3, 3*sub.period)
	}
	s.setCount(sub, n)
	return sub
}

func (s *story) setCount(sub *subject, n int64) {
	sub.n, sub.burst = n, n
	var limit core.Limit
	switch sub.algorithm {
	case "TokenBucket":
		sub.burst = pick(s.rng, n, n/3+1, 2*n)
		limit = core.TokenBucket(n, duration(sub.period)).WithBurst(sub.burst)
	case "Quota":
		limit = core.Quota(n, map[time.Duration]core.Period{time.Hour: core.Hour, day: core.Day}[duration(sub.period)])
	case "InFlight":
		limit = core.InFlight(n)
	default:
		limit = algorithms[sub.algorithm](n, duration(sub.period))
	}
	if sub.lockout > 0 {
		limit = limit.WithLockout(duration(sub.lockout))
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
	case roll < 20:
		s.pass(pick(s.rng, 1, s.rng.Int64N(sub.period/20), s.rng.Int64N(sub.period/2), sub.period))
	case roll < 22 && s.rewinds:
		s.clock.micros.Add(-s.rng.Int64N(pick[int64](s.rng, 1e6, 30e6)))
	case roll < 25 && sub.algorithm != "InFlight":
		s.settleAll() // a reservation is settled under the limit that it was made under
		s.setCount(sub, min(pick(s.rng, sub.n/2+1, 2*sub.n), core.MaxCount/16))
	case roll < 27 && sub.algorithm != "InFlight":
		sub.model, sub.resets = counter{}, sub.resets+1
		for _, l := range s.stores {
			require.NoError(s, l.Reset(ctx, sub.check))
		}
		s.pass(1) // the stores tell what came before a reset by its time
	case roll < 35:
		s.decide(false, sub)
	case roll < 50 && len(s.open) > 0:
		s.settle(s.rng.IntN(len(s.open)))
	case roll < 78:
		s.decide(true, sub)
	default:
		s.decide(true, s.subjects[s.rng.IntN(2):]...)
	}
}

// pass moves the clock on. Nothing renews leases on this clock, so slots are freed first.
func (s *story) pass(micros int64) {
	for i := len(s.open) - 1; i >= 0 && micros > 1; i-- {
		if slices.ContainsFunc(s.open[i].subjects, func(sub *subject) bool { return sub.algorithm == "InFlight" }) {
			s.settle(i)
		}
	}
	s.clock.micros.Add(micros)
}

func (s *story) settleAll() {
	for len(s.open) > 0 {
		s.settle(0)
	}
}

// settle gives a booking its true costs, and releases it.
func (s *story) settle(at int) {
	b, now := s.open[at], s.clock.micros.Load()
	s.open = slices.Delete(s.open, at, at+1)
	costs := make([]int64, len(b.subjects))
	for i, sub := range b.subjects {
		costs[i] = pick(s.rng, 0, 0, b.charged[i], s.cost(sub))
		switch extra := costs[i] - b.charged[i]; {
		case b.charged[i] == 0:
		case sub.algorithm == "InFlight":
			sub.model = sub.model.refunded(sub.rule, now, b.charged[i], b.id)
		case extra > 0:
			sub.model = sub.model.overrun(sub.rule, now, b.at, extra)
		case extra < 0 && b.resets[i] == sub.resets:
			sub.model = sub.model.refunded(sub.rule, now, -extra, b.id)
		}
	}
	for _, r := range b.reservations {
		require.NoError(s, r.Settle(ctx, costs...))
		r.Release()
	}
	s.decide(false, b.subjects...)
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
	s.calls++
	b := &booking{id: s.calls, at: now, subjects: subjects, charged: make([]int64, len(subjects))}
	var answers [2][]core.Decision
	for at, l := range s.stores {
		answers[at] = make([]core.Decision, len(checks)+1)
		for i := range checks {
			checks[i].Result = &answers[at][i]
		}
		if charge {
			b.reservations[at] = l.reserve(checks...)
			answers[at][len(checks)] = b.reservations[at].Decision
		} else {
			answers[at][len(checks)] = l.peek(checks...)
		}
	}
	require.Equal(s, answers[0], answers[1], "memory and Redis, on %v", checks)
	require.Equal(s, allowed, answers[0][len(checks)].Allowed, "%v", checks)

	for i, sub := range subjects {
		cost := checks[i].Cost
		fits := sub.fits(now, cost)
		if charge {
			sub.model = sub.model.rewound(sub.rule, now)
		}
		if charge && allowed && fits {
			sub.model, b.charged[i] = sub.model.charged(sub.rule, now, cost, b.id), cost
		}
		b.resets = append(b.resets, sub.resets)
		s.verify(sub, answers[0][i], cost, fits, b.charged[i] > 0)
	}
	if charge && allowed && !s.rewinds {
		s.open = append(s.open, b)
	}
}

func (sub *subject) fits(now, cost int64) bool {
	return sub.model.at(sub.rule, now).remaining(sub.rule) >= cost
}

// verify checks one check's figures from both sides.
func (s *story) verify(sub *subject, d core.Decision, cost int64, fits, charged bool) {
	now, about := s.clock.micros.Load(), fmt.Sprintf("%v, cost %d: %+v", sub.check.Limit, cost, d)
	require.Equal(s, fits, d.Allowed && !d.ShadowRefused, about)
	require.Equal(s, sub.model.at(sub.rule, now).remaining(sub.rule), d.Remaining, about)
	require.Equal(s, sub.model.at(sub.rule, now).used(sub.rule), d.Used, about)
	if sub.algorithm == "InFlight" { // its waits are guesses
		return
	}
	asked := *sub // a Peek stores nothing, so its waits hold as of a call that does
	asked.model = sub.model.rewound(sub.rule, now)
	sub = &asked
	firstFit := func(wait time.Duration, cost int64) {
		if wait > 99*365*24*time.Hour { // longer waits are not told apart
			return
		}
		require.True(s, sub.fits(now+wait.Microseconds(), cost), about)
		require.True(s, wait == 0 || !sub.fits(now+wait.Microseconds()-1, cost), about)
	}
	firstFit(d.ResetAfter, sub.burst)
	if charged {
		firstFit(d.NextAfter, cost)
	} else {
		require.Zero(s, d.NextAfter, about)
	}
	if cost <= sub.burst && !fits {
		firstFit(d.RetryAfter, cost)
	} else {
		require.Zero(s, d.RetryAfter, about)
	}
}
