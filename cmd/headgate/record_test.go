package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/keyfunc"
)

func TestTopAndStatusShowWhoIsRefused(t *testing.T) {
	s, _ := standalone(t)
	file, path := s.follow("rules: {api: {key: header User, limit: 5/hour, plans: {pro: 20/hour}}}")
	assert.Contains(t, s.run(exitOK, "top"), "Older services record none")
	s.request(file.Rule("api"), 205, peer, "free-bob")
	s.request(file.Rule("api"), 21, peer, "pro-cat")
	s.request(file.Rule("api"), 12, peer, "pro-ann")
	s.request(file.Rule("api"), 5, peer, "pro-dan")
	s.gate.Limiter().Close() // which writes the record

	for _, flags := range [][]string{nil, {"--rules", path}, {"--rules", path, "--plan", "none"}} {
		top := append([]string{"top"}, flags...)
		assert.Equal(t, []string{"api pro-cat 20 of 20", "api free-bob 5 of 5"}, usages(decoded[topReport](s, exitOK, top...).Rules[0].Throttled), flags)
		assert.Regexp(t, `api +200 times in .* throttled for .* 5/hour.* free-bob\n`, s.run(exitOK, top...))
	}
	assert.Regexp(t, `12 of 5\? +limit unconfirmed +pro-ann`, s.run(exitOK, "top", "--rules", path, "--plan", "none"))
	assert.Contains(t, s.run(exitOK, "top", "-n", "1"), "and 1 more")
	assert.Regexp(t, `(?s)5 of 5 +throttled.*200 times`, s.run(exitOK, "status", "free-bob"))
	assert.Regexp(t, `200 times .* has room now`, s.run(exitOK, "status", "free-bob", "--rules", path, "--plan", "pro"))

	s.run(exitOK, "reset", "free-bob")
	assert.Regexp(t, `200 times .* has room now`, s.run(exitBad, "status", "free-bob"))
	refused := decoded[topReport](s, exitOK, "top").Refused.Callers
	require.Len(t, refused, 2)
	assert.Equal(t, []bool{false, true}, []bool{refused[0].Throttled, refused[1].Throttled})
}

func TestUsageBeyondAnOldRefusalsLimitIsNotCalledThrottled(t *testing.T) {
	limit := core.Quota(5, core.Month)
	upgraded := &inspect.Counter{Name: "api", Key: "ann", Limit: limit, Capacity: 5, Used: 9}
	for ago, want := range map[time.Duration]bool{time.Second: true, time.Minute: false} {
		var l limits
		l.learn(inspect.Refusals{Callers: []inspect.Refusal{{Name: "api", Key: "ann", Limit: limit, LastAgo: ago}}})
		assert.Equal(t, want, l.throttled(upgraded), ago)
	}
}

func TestStatusOfAnAPIKeyPointsToItsAddress(t *testing.T) {
	s, _ := standalone(t)
	assert.Contains(t, s.run(exitBad, "status", keyfunc.Digest("sk-1")), "the key's address")
}
