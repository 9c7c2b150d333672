package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

func TestAChangeKeepsTheCustomersBillingDate(t *testing.T) {
	s, _ := standalone(t)
	rule := gate.Rule{Name: "monthly", Key: byUser, Limit: core.Quota(50, core.Month).AnchoredAt(time.Now().Add(time.Hour))}
	s.request(rule, 30, peer, "alice")
	flags := []string{"alice", "--rule", "monthly", "--limit", "50/month"}
	for _, command := range [][]string{{"adjust", "--by", "-010"}, {"block"}, {"unblock"}} {
		rows := decoded[callerReport](s, exitOK, append(command, flags...)...).Counters
		assert.Equal(t, []string{"monthly alice 20 of 50"}, usages(rows), command)
		assert.InDelta(t, 3600, rows[0].ResetIn, 30, command)
	}
	current, _, err := s.gate.Limiter().Usage(t.Context(), rule.Check("alice"))
	require.NoError(t, err)
	assert.EqualValues(t, 20, current.Used)
	assert.Contains(t, s.run(exitOK, "adjust", "alice", "--rule", "monthly", "--by=-99"), "stops at 0")
}

func TestAdjustSeedsACounterOnlyWithItsLimit(t *testing.T) {
	s, _ := standalone(t)
	s.run(exitBad, "adjust", "alice", "--rule", "monthly", "--by", "49")
	s.run(exitBad, "adjust", "alice", "--rule", "monthly", "--by", "-1", "--limit", "50/month")
	s.run(exitUsage, "adjust", "192.0.2.1", "--rule", "monthly", "--by", "1", "--limit", "50/month")
	refusal := func(flags ...string) string {
		r := headgate(t, s.url, "", append([]string{"adjust", "alice", "--rule", "monthly", "--by", "1"}, flags...)...)
		assert.Equal(t, exitUsage, r.code)
		return r.stderr
	}
	assert.Contains(t, refusal("--rules", writeFile(t, "rules: {monthly: {key: header X-User, limit: 50/month}}")), "billing date")
	assert.Contains(t, s.run(exitOK, "adjust", "alice", "--rule", "monthly", "--by", "49", "--limit", "50/month"), "Unconfirmed")
	assert.Contains(t, refusal("--limit", "50/30d"), "nothing was changed")
	rule := gate.Rule{Name: "monthly", Key: byUser, Limit: core.Quota(50, core.Month)}
	assert.Equal(t, http.StatusOK, s.request(rule, 1, peer, "alice"))
	assert.Equal(t, http.StatusTooManyRequests, s.request(rule, 1, peer, "alice"))

	s.request(gate.Rule{Name: "burst", Key: byUser, Limit: core.TokenBucket(5, time.Hour)}, 2, peer, "alice")
	s.run(exitUsage, "adjust", "alice", "--rule", "burst", "--by", "-1")
}

func TestACreditLiftsALockoutAndLeavesABlock(t *testing.T) {
	s, _ := standalone(t)
	credit := []string{"adjust", "192.0.2.1", "--rule", "login", "--limit", "2/minute sliding log", "--by", "-1"}
	s.request(login, 2, peer, "")
	s.run(exitOK, credit...)
	assert.Equal(t, http.StatusOK, s.request(login, 1, peer, ""))
	s.run(exitOK, "block", "192.0.2.1")
	assert.Contains(t, s.run(exitOK, credit...), "locked out")
}

func TestAdjustSaysThatThePeriodHasClosed(t *testing.T) {
	s, _ := standalone(t)
	end := time.Now().Add(3 * time.Second).Truncate(time.Second).UTC()
	s.request(gate.Rule{Name: "api", Key: byUser, Limit: core.Quota(50, core.Minute).AnchoredAt(end)}, 3, peer, "alice")
	time.Sleep(time.Until(end)) // for the period to end on Redis's clock
	for _, by := range []string{"-1", "1"} {
		out := s.run(exitBad, "adjust", "alice", "--rule", "api", "--by", by)
		assert.Contains(t, out, "closed at "+end.Format(time.RFC3339)+" with 3 used")
		assert.NotContains(t, out, "--api-key")
	}
	assert.Contains(t, s.run(exitBad, "status", "alice"), "closed at ")
}
