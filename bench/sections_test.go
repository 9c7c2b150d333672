package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func race(s scenario, other contender, theirs, ours float64) result {
	return result{s, []row{{other, sample{rate: theirs}}, {slidingWindow, sample{rate: ours}}}}
}

func TestThePageHasHeadlinesAndLossesWithPrefetchApart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(path, []byte(startMarker+endMarker), 0o600))
	require.NoError(t, updatePage(path, "Here", []result{
		race(scenario{name: "sliced", headline: "Sliced", prefetch: true}, ulule, 1, 200),
		race(scenario{name: "lost", target: speedUp(1)}, ulule, 2, 1),
		race(scenario{name: "unjudged-loss"}, ululePipelined.as(reference), 2, 1),
		race(scenario{name: "omitted-win"}, ulule, 1, 2),
		race(scenario{name: "omitted-own-rival"}, tokenBucket.as(rival), 2, 1),
		race(scenario{name: "omitted-baseline"}, roundTrip, 2, 1),
	}))
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)Default settings.*\| lost .*\| ulule \| 1x .*unjudged-loss.*With Prefetch.*sliced`, string(page))
	assert.NotContains(t, string(page), "omitted")
}

func TestARivalThatCostsLessIsAhead(t *testing.T) {
	assert.Equal(t, []string{"ulule"}, fleetResult().rivalsAhead())
}

func TestTheChartKeepsPrefetchApartAndWritesOutLargeRatios(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, writeChart(path, []result{
		race(scenario{headline: "Sliced", prefetch: true}, ulule, 1e4, 5e6),
		race(scenario{headline: "Exact"}, ulule, 1e4, 2e4),
	}))
	svg, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)>Default settings<.*Exact.*>20\.0k/s<.*>With Prefetch<.*Sliced.*5\.00M/s \(500x\).*width="2"`, string(svg))
}
