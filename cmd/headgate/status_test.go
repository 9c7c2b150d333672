package main

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/rulesfile"
)

const peer = "192.0.2.1:1"

func TestAddressFindsItsGroupAndItsUnknownCallers(t *testing.T) {
	s, _ := standalone(t)
	s.request(login, 1, "[2001:db8:1:2::5]:1", "")
	s.request(perUser, 3, "[2001:db8:1:2::6]:1", "")
	s.request(login, 1, "[2001:db8:1:3::5]:1", "")
	s.request(login, 1, "11.2.3.4:1", "")
	assert.Equal(t, []string{"login 2001:db8:1:2::/64 1 used", "user ~2001:db8:1:2::/64 3 used"}, s.status("2001:DB8:1:2::99"))
	s.run(exitBad, "status", "1.2.3.4")
}

func TestAZoneWithALengthIsAUsageError(t *testing.T) {
	path := writeFile(t, "rules: {r: {key: [user id, ip], limit: 1/hour}}")
	s, _ := standalone(t)
	for _, args := range [][]string{{"reset", "fe80::1%eth0/64"}, {"status", "alice|fe80::1%eth0/64", "--rules", path}} {
		r := headgate(t, s.url, "", args...)
		assert.Equal(t, exitUsage, r.code)
		assert.Contains(t, r.stderr, "IPv6 zone")
	}
}

func TestResetTouchesOneCallerAndOneRule(t *testing.T) {
	_, server := standalone(t)
	s, other := newService(t, server.Client(), "redis://"+server.Addr, "a*[b]"), newService(t, server.Client(), "redis://"+server.Addr, "axb")
	long := strings.Repeat("x", 200)
	ids := []string{"*", "a?", "[a]", `\`, "~192.0.2.1", "-a", "{a}", long, long + "y", "a"}
	for _, id := range ids {
		s.request(perUser, 1, peer, id)
		other.request(perUser, 1, peer, id)
	}
	s.request(perUser, 1, peer, "")
	s.request(login, 1, peer, "")
	for _, id := range ids {
		assert.Contains(t, s.run(exitOK, "--prefix", "a*[b]", "reset", "--", id), "Cleared 1 counter of ")
	}
	s.run(exitOK, "reset", "192.0.2.1", "--prefix", "a*[b]", "--rule", "login")
	assert.Equal(t, []string{"user ~192.0.2.1 1 used"}, s.status("192.0.2.1", "--prefix", "a*[b]"))
	assert.EqualValues(t, len(ids), decoded[topReport](other, exitOK, "top", "--prefix", "axb").Rules[0].Callers)
}

func TestResetKeepsAQuotaUnlessItIsNamed(t *testing.T) {
	s, _ := standalone(t)
	s.request(login, 1, peer, "")
	s.request(monthly, 4, peer, "")
	assert.Contains(t, s.run(exitOK, "reset", "192.0.2.1"), "Quotas are kept")
	r := headgate(t, s.url, "", "reset", "192.0.2.1")
	assert.Equal(t, exitUsage, r.code)
	assert.Contains(t, r.stderr, "--rule")
	assert.Equal(t, []string{"monthly ~192.0.2.1 4 used"}, s.status("192.0.2.1"))
	s.run(exitOK, "reset", "192.0.2.1", "--rule", "monthly")
	s.run(exitBad, "status", "192.0.2.1")
}

func TestAPIKeyComesFromStandardInput(t *testing.T) {
	s, _ := standalone(t)
	s.request(monthly, 4, peer, "sk-secret")
	for _, stdin := range []string{"sk-secret", "Bearer sk-secret\r\n"} {
		r := headgate(t, s.url, stdin, "status", "--api-key")
		assert.Contains(t, r.stdout, "4 used")
		assert.NotContains(t, r.stdout+r.stderr, "sk-secret")
	}
	assert.Len(t, s.status(keyfunc.Digest("sk-secret")), 1)
	assert.NotContains(t, s.run(exitBad, "status", "sk-secret"), "sk-secret")
	assert.Equal(t, exitOK, headgate(t, s.url, "sk-secret\n", "reset", "--api-key", "--rule", "monthly").code)
	s.run(exitBad, "status", keyfunc.Digest("sk-secret"))
}

func TestLimitFlagNeedsNoScanAndSeesALockoutThatItOmits(t *testing.T) {
	s, server := standalone(t)
	s.request(login, 2, peer, "")
	require.NoError(t, server.Client().Do(t.Context(), "acl", "setuser", "default", "-scan").Err())
	assert.Contains(t, headgate(t, s.url, "", "status", "192.0.2.1").stderr, "+scan")

	assert.Contains(t, s.run(exitBad, "status", "192.0.2.1", "--rule", "login", "--limit", "2/minute"), "own algorithm")
	r := decoded[callerReport](s, exitOK, "reset", "192.0.2.1", "--rule", "login", "--limit", "2/minute sliding log")
	assert.Equal(t, []string{"login 192.0.2.1 2 of 2"}, usages(r.Counters))
	assert.True(t, r.Cleared && r.Counters[0].LockedOut)
	assert.InDelta(t, 3600, r.Counters[0].RetryIn, 30)
	assert.Equal(t, http.StatusOK, s.request(login, 1, peer, ""))
}

func TestRulesFileGivesKeysAndLimits(t *testing.T) {
	s, _ := standalone(t)
	path := writeFile(t, `rules:
  site: {key: ip /40, limit: 5/hour, deny: {ips: [198.51.100.0/24]}}
  all: {key: global, limit: 1/hour, shadow: true}
  user:
    key: header User
    limit: 10/hour
    plans: {pro: 20/hour}
    overrides: {vip: 30/hour}
`)
	file, err := rulesfile.Open(path, rulesfile.Config{Plan: func(keyfunc.Request) (string, error) { return "pro", nil }})
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	s.request(file.Rule("site"), 2, "[2001:db8:1:2::5]:1", "")
	s.request(file.Rule("all"), 1, peer, "")
	s.request(file.Rule("user"), 12, peer, "alice")
	s.request(file.Rule("user"), 1, peer, "vip")

	assert.Equal(t, []string{"site 2001:db8::/40 2 of 5"}, s.status("2001:db8:2::1", "--rules", path))
	assert.Equal(t, []string{"user vip 1 of 30"}, s.status("vip", "--rules", path))
	assert.Equal(t, []string{"user alice 12 of 20"}, s.status("alice", "--rules", path, "--plan", "pro"))
	assert.Equal(t, []string{"user alice 12 used"}, s.status("alice", "--rules", path), "her plan is unknown")
	assert.Contains(t, s.run(exitBad, "reset", "198.51.100.9", "--rules", path), "deny list of site")
	s.run(exitUsage, "status", "alice", "--rules", path, "--plan", "por")
	s.run(exitUsage, "status", "alice", "--rules", path, "--rule", "usr")

	assert.Contains(t, s.run(exitOK, "reset", "alice", "--rules", path), "Cleared 1 counter ")
	assert.Contains(t, s.run(exitOK, "status", "global", "--rules", path), "would be throttled", "alice's reset left it alone")
}

func TestAQuotaIsThrottledOnlyOnceItsOverageIsUsedUp(t *testing.T) {
	s, _ := standalone(t)
	limit := core.Quota(3, core.Month).WithOverage(2).AnchoredAt(time.Now().Add(-time.Hour))
	rule := gate.Rule{Name: "monthly", Key: byUser, Limit: limit}
	path := writeFile(t, "rules:\n  monthly: {key: header User, limit: 3/month overage 2}\n")
	s.request(rule, 3, peer, "within")
	s.request(rule, 4, peer, "over")
	s.request(rule, 5, peer, "spent")

	assert.Regexp(t, `3 of 5 +resets in`, s.run(exitOK, "status", "within", "--rules", path))
	assert.Regexp(t, `4 of 5 +1 in overage, resets in`, s.run(exitOK, "status", "over", "--rules", path))
	assert.Regexp(t, `5 of 5 +throttled for`, s.run(exitOK, "status", "spent", "--rule", "monthly", "--limit", "3/month overage 2"))
	report := decoded[topReport](s, exitOK, "top", "--rules", path).Rules[0]
	require.Equal(t, []string{"monthly spent 5 of 5"}, usages(report.Throttled))
	assert.EqualValues(t, 2, report.Throttled[0].Overage)
}

func TestABlockIsShownAndResetLiftsIt(t *testing.T) {
	s, server := standalone(t)
	for _, text := range []string{"5/min", "5/min token bucket", "5/min fixed window", "5/min sliding log", "5/month overage 2"} {
		limit, err := core.ParseLimit(text)
		require.NoError(t, err)
		rule := gate.Rule{Name: "api", Key: byUser, Limit: limit}
		require.NoError(t, s.gate.Limiter().Block(t.Context(), time.Hour, rule.Check("alice")))

		for _, flags := range [][]string{nil, {"--rule", "api", "--limit", text}} {
			rows := decoded[callerReport](s, exitOK, append([]string{"status", "alice"}, flags...)...).Counters
			require.Len(t, rows, 1, text)
			assert.True(t, rows[0].LockedOut && rows[0].Throttled, text)
			assert.Zero(t, rows[0].Used, text)
			assert.InDelta(t, 3600, rows[0].RetryIn, 30, text)
			assert.Contains(t, s.run(exitOK, append([]string{"top"}, flags...)...), "1 caller, 1 throttled", text)
		}
		s.run(exitOK, "reset", "alice", "--rule", "api")
		assert.Empty(t, server.Client().Keys(t.Context(), "*:b").Val(), text)
		assert.Equal(t, http.StatusOK, s.request(rule, 1, peer, "alice"), text)
		s.run(exitOK, "reset", "alice", "--rule", "api")
	}
}

func TestResetKeepsThePreviousPeriod(t *testing.T) {
	s, _ := standalone(t)
	end := time.Now().Add(2 * time.Second)
	rule := gate.Rule{Name: "api", Key: byUser, Limit: core.Quota(50, core.Minute).AnchoredAt(end)}
	s.request(rule, 3, peer, "alice")
	// The block keeps the counter in use, with the closed period still in it.
	require.NoError(t, s.gate.Limiter().Block(t.Context(), time.Hour, rule.Check("alice")))
	time.Sleep(time.Until(end)) // for the period to end on Redis's clock

	s.run(exitOK, "reset", "alice", "--rule", "api")
	assert.Equal(t, http.StatusOK, s.request(rule, 1, peer, "alice"))
	current, previous, err := s.gate.Limiter().Usage(t.Context(), rule.Check("alice"))
	require.NoError(t, err)
	assert.EqualValues(t, 1, current.Used)
	assert.EqualValues(t, 3, previous.Used)
}
