package main

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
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
		top := s.run(exitOK, append([]string{"top"}, flags...)...)
		assert.Regexp(t, `api +200 times in .* 5/hour.* still at that limit +free-bob\n`, top)
		assert.Regexp(t, `api +1 time in .* 20/hour.* still at that limit +pro-cat\n`, top)
	}
	for plan, want := range map[string]string{"none": "api free-bob 5 of 5", "pro": "api pro-cat 20 of 20"} {
		assert.Equal(t, []string{want}, usages(decoded[topReport](s, exitOK, "top", "--rules", path, "--plan", plan).Rules[0].Throttled))
	}
	assert.Regexp(t, `12 of 5\? +limit unconfirmed +pro-ann`, s.run(exitOK, "top", "--rules", path, "--plan", "none"))
	assert.Contains(t, s.run(exitOK, "top", "-n", "1"), "and 1 more")
	assert.Regexp(t, `(?s)5 of 5 +throttled.*200 times`, s.run(exitOK, "status", "free-bob", "--rules", path, "--plan", "none"))
	assert.Regexp(t, `5 of 20 +resets in`, s.run(exitOK, "status", "free-bob", "--rules", path, "--plan", "pro"))

	s.run(exitOK, "reset", "free-bob")
	assert.Regexp(t, `200 times .* has room now`, s.run(exitBad, "status", "free-bob"))
	refused := decoded[topReport](s, exitOK, "top").Refused.Callers
	require.Len(t, refused, 2)
	assert.Equal(t, []int64{0, 20}, []int64{refused[0].Used, refused[1].Used})
}

func TestARaisedLimitIsNotCalledThrottled(t *testing.T) {
	before, server := standalone(t)
	rule := gate.Rule{Name: "api", Key: byUser, Limit: core.Quota(5, core.Month)}
	before.request(rule, 6, peer, "back")
	before.request(rule, 6, peer, "away")
	before.gate.Limiter().Close() // which writes the record

	s := newService(t, server.Client(), before.url, "")
	rule.Limit = core.Quota(50, core.Month)
	require.Equal(t, http.StatusOK, s.request(rule, 1, peer, "back"))
	path := writeFile(t, "rules: {api: {key: header User, limit: 50/month, plans: {pro: 99/month}}}")
	for _, command := range [][]string{{"top"}, {"status", "back"}, {"status", "away"}} {
		for _, flags := range [][]string{nil, {"--rules", path}, {"--rules", path, "--plan", "none"}} {
			args := slices.Concat(command, flags)
			assert.NotRegexp(t, `throttled for|\d throttled`, s.run(exitOK, args...), args)
			assert.NotContains(t, s.run(exitOK, append(args, "--json")...), `"throttled":true`, args)
		}
	}
	assert.Contains(t, s.run(exitOK, "status", "back"), "now beyond it, at 6")

	shorter := writeFile(t, "rules: {api: {key: header User, limit: 5/day quota, plans: {pro: 99/month}}}")
	assert.Zero(t, decoded[topReport](s, exitOK, "top", "--rules", shorter, "--plan", "none").Rules[0].ThrottledCallers, "the same count in another period")
}

func TestACallerWhoIsRefusedOverTheLimitIsCalledThrottled(t *testing.T) {
	s, _ := standalone(t)
	file, path := s.follow("rules: {api: {key: header User, limit: 5/month, plans: {pro: 20/month}}}")
	require.NoError(t, s.gate.Limiter().Adjust(t.Context(), 10, file.Rule("api").Check("bob")))
	require.Equal(t, http.StatusTooManyRequests, s.request(file.Rule("api"), 1, peer, "bob"))
	s.gate.Limiter().Close() // which writes the record

	assert.Contains(t, s.run(exitOK, "top"), "still over that limit, at 10")
	assert.Regexp(t, `10 of 5 +throttled`, s.run(exitOK, "status", "bob", "--rules", path, "--plan", "none"))
}

func TestACallerWhoWasOverTheLimitAndHasSpentSinceIsNotCalledThrottled(t *testing.T) {
	s, _ := standalone(t)
	file, path := s.follow("rules: {api: {key: header User, limit: 5/month, plans: {pro: 20/month}}}")
	check := file.Rule("api").Check("bob")
	require.NoError(t, s.gate.Limiter().Adjust(t.Context(), 10, check))
	require.Equal(t, http.StatusTooManyRequests, s.request(file.Rule("api"), 1, peer, "bob"))

	s.run(exitOK, "reset", "bob", "--rule", "api")
	check.Limit, check.Cost = core.Quota(20, core.Month), 8
	d, err := s.gate.Limiter().Allow(t.Context(), check)
	require.NoError(t, err)
	require.True(t, d.Allowed, "bob is on pro now")
	s.gate.Limiter().Close() // which writes the record

	assert.Contains(t, s.run(exitOK, "top"), "now beyond it, at 8")
	assert.Zero(t, decoded[topReport](s, exitOK, "top", "--rules", path, "--plan", "none").Rules[0].ThrottledCallers)
}

func TestStatusOfAnAPIKeyPointsToItsAddress(t *testing.T) {
	s, _ := standalone(t)
	assert.Contains(t, s.run(exitBad, "status", keyfunc.Digest("sk-1")), "the key's address")
}
