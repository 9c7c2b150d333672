package redisstore

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
)

// open returns a store that is closed at cleanup. A nil clock is Redis's.
func open(t testing.TB, client redis.UniversalClient, clock func() int64) *Store {
	s := New(Config{
		Client: client, Prefix: "hg:", Timeout: time.Minute, Clock: clock,
		Logger: slog.Default, OnHealth: func(string, error) {}, OnBatch: func(int) {},
	})
	t.Cleanup(s.Close)
	return s
}

func requestFor(mode algo.Mode, ops ...algo.Op) *request {
	r := &request{terms: terms{mode: mode}, ops: ops}
	for i := range ops {
		r.keys = append(r.keys, KeyOf("hg:", &ops[i]))
	}
	return r
}

// sendTogether sends runs as one flight would, so that a test can choose what shares a run.
func sendTogether(t testing.TB, s *sender, runs []*run) {
	p, err := s.node.profileFor(t.Context(), runs[0].requests)
	require.NoError(t, err)
	s.attempt(t.Context(), s.node.store.cfg.Client, p, runs, time.Minute)
	for _, r := range runs {
		_, err := s.receive(r, p, time.Now())
		require.NoError(t, err)
	}
}
