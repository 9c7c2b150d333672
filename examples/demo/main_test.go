package main

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func requireDemo(t *testing.T, redisURL, store string) {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(log.New(&out, "", 0), redisURL))
	require.Contains(t, out.String(), "Counting in "+store)
	require.Regexp(t, `\n(200 OK +5 +[0-4] +\d+ +-\n){5}(429 Too Many Requests +5 +0 +\d+ +\d+\n){2}\n`, out.String())
}

func TestInProcess(t *testing.T) {
	requireDemo(t, "", "this process")
}

func TestEachRunOnRedisStartsAfresh(t *testing.T) {
	server := redistest.Start(t)
	for range 2 {
		requireDemo(t, "redis://"+server.Addr, "Redis at "+server.Addr)
	}
	require.Positive(t, server.Client().DBSize(t.Context()).Val())
}

func TestBadURLIsNamedButNotQuoted(t *testing.T) {
	err := run(log.New(t.Output(), "", 0), "redis://:secret@127.0.0.1:port")
	require.ErrorContains(t, err, "REDIS_URL")
	require.NotContains(t, err.Error(), "secret")
}
