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
