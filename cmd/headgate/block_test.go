package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func TestBlockAndUnblockKeepUsageUnderEveryAlgorithm(t *testing.T) {
	s, _ := standalone(t)
	for _, text := range []string{"5/day", "5/day token bucket", "5/day fixed window", "5/day sliding log", "5/month"} {
		limit, err := core.ParseLimit(text)
		require.NoError(t, err)
		rule := gate.Rule{Name: "api", Key: byUser, Limit: limit}
		for id, flags := range map[string][]string{"used": nil, strings.Repeat("x", 200): nil, "new": {"--rule", "api", "--limit", text}} {
			id += text
			used := 0
			if flags == nil {
				used = 2
				s.request(rule, used, peer, id)
			} else {
				s.request(rule, 1, peer, "another")
			}
			rows := decoded[callerReport](s, exitOK, append([]string{"block", id}, flags...)...).Counters
			require.Len(t, rows, 1, id)
			assert.InDelta(t, 3600, rows[0].RetryIn, 30, id)
			assert.Equal(t, http.StatusTooManyRequests, s.request(rule, 1, peer, id), id)

			s.run(exitOK, "unblock", id)
			s.run(exitBad, "unblock", id)
			assert.Equal(t, http.StatusOK, s.request(rule, 5-used, peer, id), id)
			assert.Equal(t, http.StatusTooManyRequests, s.request(rule, 1, peer, id), id)
		}
	}
}

func TestBlockClaimsOnlyWhatHolds(t *testing.T) {
	s, _ := standalone(t)
	file, path := s.follow(`rules:
  all: {key: global, limit: 100/hour}
  site: {key: ip, limit: 100/hour}
  keys: {key: apikey Authorization, limit: 100/hour}
  trial: {key: header User, limit: 100/hour, shadow: true}
  slots: {key: header User, limit: 5 in flight}
  user:
    key: header User
    limit: 10/hour
    plans: {pro: 20/minute}
    overrides: {vip: unlimited}
    allow: {keys: [staff]}
`)
	assert.Contains(t, s.run(exitBad, "block", "pro-ann"), "pass --rules")
	assert.Equal(t, []string{"user pro-ann 0 of 10", "user pro-ann 0 of 20"}, s.counters("block", "pro-ann", "--rules", path))
	assert.Equal(t, http.StatusTooManyRequests, s.request(file.Rule("user"), 1, peer, "pro-ann"))
	assert.Contains(t, s.run(exitBad, "block", "vip", "--rules", path), "unlimited")
	assert.Contains(t, s.run(exitBad, "block", "staff", "--rules", path), "allow list")

	digest := keyfunc.Digest("sk-1")
	assert.Equal(t, []string{"keys " + digest + " 0 of 100"}, s.counters("block", digest, "--rules", path))
	assert.Equal(t, http.StatusTooManyRequests, s.request(file.Rule("keys"), 1, peer, "sk-1"))

	s.run(exitOK, "block", "2001:db8::5", "--rules", path)
	for _, name := range []string{"site", "user"} {
		assert.Equal(t, http.StatusTooManyRequests, s.request(file.Rule(name), 1, "[2001:db8::6]:1", ""), name)
	}
	assert.Equal(t, http.StatusOK, s.request(file.Rule("all"), 1, peer, ""))
}

func TestBlockDoubtsALimitThatNoServiceIsSeenToUse(t *testing.T) {
	s, _ := standalone(t)
	assert.Contains(t, s.run(exitOK, "block", "bob", "--rule", "user", "--limit", "100/hour"), "Unconfirmed")
	s.request(perUser, 1, peer, "alice")
	r := headgate(t, s.url, "", "block", "bob", "--rule", "user", "--limit", "100/hour")
	assert.Equal(t, exitUsage, r.code)
	assert.Contains(t, r.stderr, "fixed window per 1h")
}

func TestABanIsShownApartFromTheWholeWait(t *testing.T) {
	s, _ := standalone(t)
	s.request(perUser, 100, peer, "alice")
	out := s.run(exitOK, "block", "alice", "--for", "10m", "--rule", "user", "--limit", "100/hour fixed window")
	assert.Regexp(t, `locked out for (10m|9m\d+s), throttled for (1h|59m)`, out)
	assert.Contains(t, out, "Blocked 1 counter of alice for 10m:")
}

func TestABanIsTypedAsItIsShown(t *testing.T) {
	s, _ := standalone(t)
	s.request(perUser, 1, peer, "alice")
	for typed, shown := range map[string]string{"90s": "1m30s", "1h30m": "1h30m", "1.5h": "1h30m", "7d": "7d", "2 weeks": "14d", "1d12h": "1d12h"} {
		assert.Contains(t, s.run(exitOK, "block", "alice", "--for", typed), "of alice for "+shown+":")
	}
}
