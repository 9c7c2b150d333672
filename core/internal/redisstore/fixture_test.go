package redisstore

import (
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// opFor returns an op of cost 1, under a limit of n a minute.
func opFor(kind algo.Kind, key string, n int64) algo.Op {
	spec := algo.Spec{Kind: kind, N: n, Cap: n, Period: algo.Minute.Span()}
	switch kind {
	case algo.Quota:
		spec.Calendar.Unit = algo.Minute
	case algo.InFlight:
		spec.Period = 0
	}
	return algo.Op{Name: "test", Key: key, Spec: spec, Cost: 1}
}

// monthlyQuota returns an op for the key "a" whose period began an hour ago, so that it cannot end during a test.
func monthlyQuota() algo.Op {
	op := opFor(algo.Quota, "a", 1000)
	op.Period = algo.Month.Span()
	op.Calendar = algo.Calendar{Unit: algo.Month, Anchored: true, Anchor: time.Now().Add(-time.Hour).UnixMicro()}
	return op
}

func keyOf(op algo.Op) string { return KeyOf("hg:", &op).Text }

// do makes a call of one op, and returns that with its outcome.
func do(t *testing.T, s *Store, mode algo.Mode, op algo.Op) algo.Op {
	t.Helper()
	ops := []algo.Op{op}
	_, err := s.Do(t.Context(), mode, ops)
	require.NoError(t, err)
	require.NoError(t, ops[0].Err)
	return ops[0]
}

// fixture is a Redis store and a memory store on one clock, which the test moves.
type fixture struct {
	t      *testing.T
	now    int64
	proxy  *redistest.Proxy // before the server; the store goes through it
	client *redis.Client    // straight to the server
	store  *Store
	sender *sender
	memory *memstore.Store
}

func newFixture(t *testing.T) *fixture {
	server := redistest.Start(t)
	f := &fixture{t: t, now: time.Date(2031, time.May, 1, 0, 0, 0, 0, time.UTC).UnixMicro(), client: server.Client()}
	clock := func() int64 { return f.now }
	f.proxy = redistest.NewProxy(t, server.Addr)
	proxied := redis.NewClient(&redis.Options{Addr: f.proxy.Addr})
	t.Cleanup(func() { _ = proxied.Close() })
	f.store = open(t, proxied, clock)
	f.sender = newSender(f.store.root)
	f.memory = memstore.New(1000)
	f.memory.Clock = clock

	// sendTogether makes one attempt, so Redis must have the scripts.
	do(t, f.store, algo.Peek, opFor(algo.Fixed, "first contact", 1))
	for _, script := range f.profile().scripts {
		require.NoError(t, f.client.ScriptLoad(t.Context(), script.source.(string)).Err())
	}
	return f
}

func (f *fixture) profile() *profile { return f.store.root.profile.Load() }

// used returns how much of op's counter Redis holds to be used.
func (f *fixture) used(op algo.Op) int64 { return do(f.t, f.store, algo.Peek, op).Used }

// sendToBoth sends requests to Redis as one flight. It makes the same calls in memory one by one, in the
// order in which the runs hold them, and returns the outcomes of those. A sweep means nothing to memory.
func (f *fixture) sendToBoth(requests ...*request) (inMemory map[*request][]algo.Op) {
	runs := pack(requests, anyKeys)
	inMemory = map[*request][]algo.Op{}
	for _, run := range runs {
		for _, r := range run.requests {
			if r.sweep == 0 {
				inMemory[r] = slices.Clone(r.ops)
				f.memory.Do(r.mode, inMemory[r])
			}
		}
	}
	sendTogether(f.t, f.sender, runs)
	return inMemory
}

// answer is all that a caller is told of an op.
type answer struct {
	fits, charged               bool
	remaining, wholeAt, readyAt int64
}

func answerOf(op algo.Op) answer {
	a := answer{fits: op.Fits, charged: op.Charged, remaining: op.Remaining(), wholeAt: op.WholeAt()}
	if !op.Fits {
		a.readyAt = op.ReadyAt()
	}
	return a
}
