package main

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

func TestUsageExportsEachCallerOnceAndAsText(t *testing.T) {
	s, _ := standalone(t)
	end := time.Now().Add(3 * time.Second).Truncate(time.Second).UTC()
	rule := gate.Rule{Name: "api", Key: byUser, Limit: core.Quota(50, core.Minute).AnchoredAt(end)}
	for _, id := range []string{"007", "12345678901234567890", "=1+1", "a,b", "a;=1", "\x1b[2J"} {
		s.request(rule, 2, peer, id)
	}
	assert.Empty(t, decoded[periodsReport](s, exitOK, "usage").Periods)
	time.Sleep(time.Until(end)) // for the period to end on Redis's clock
	s.request(rule, 5, peer, "007")
	s.run(exitOK, "block", "=1+1", "--rule", "api", "--limit", "50/minute quota")

	rows, err := csv.NewReader(strings.NewReader(s.run(exitOK, "usage", "--csv"))).ReadAll()
	require.NoError(t, err)
	var keys []string
	for _, row := range rows[1:] {
		keys = append(keys, row[1])
		assert.Equal(t, []string{"minute", end.Format(time.RFC3339), "2"}, row[3:])
	}
	assert.ElementsMatch(t, []string{"'007", "'12345678901234567890", "'=1+1", "'a,b", `'"a\x3b=1"`, `'"\x1b[2J"`}, keys)
	assert.Regexp(t, `^[ -~\n]*$`, s.run(exitOK, "usage"))

	one := decoded[periodsReport](s, exitOK, "usage", "007", "--from", end.Format(time.RFC3339)).Periods
	assert.Equal(t, []closedPeriod{{Rule: "api", Key: "007", Period: "minute", End: end, Used: 2}}, one)
	s.run(exitBad, "usage", "007", "--until", end.Format(time.RFC3339))
}

func TestAMisspelledRuleIsNamedWithThoseThatExist(t *testing.T) {
	s, _ := standalone(t)
	s.request(monthly, 1, peer, "sk-1")
	s.request(perUser, 1, peer, "alice")
	const want = "no counter of a rule montly. Its rules are: monthly, user."
	r := headgate(t, s.url, "", "usage", "--rule", "montly", "--csv")
	assert.Equal(t, exitBad, r.code)
	assert.Contains(t, r.stderr, want)
	assert.Equal(t, "rule,key,hashed,period,end,used\n", r.stdout)

	r = headgate(t, s.url, "", "usage", "--rule", "monthly", "--csv")
	assert.Equal(t, exitOK, r.code, "the rule is right, and no period has closed yet")
	assert.Contains(t, r.stderr, "Nothing matched")

	assert.Contains(t, s.run(exitOK, "top", "--rule", "montly"), want)
	assert.Contains(t, s.run(exitBad, "reset", "alice", "--rule", "montly"), want)
	assert.Contains(t, s.run(exitOK, "block", "alice", "--rule", "montly", "--limit", "50/month"), want)
}
