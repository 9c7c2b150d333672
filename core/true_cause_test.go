package core_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

func TestCalmLogNamesTheTrueCause(t *testing.T) {
	parallelUnlessFullScale(t)
	for name, outage := range map[string]struct {
		connected bool
		begin     func(faulty)
		cause     string
	}{
		"refused from the start": {false, func(f faulty) { f.Refuse() }, "connection refused"},
		"refused later":          {true, func(f faulty) { f.Refuse() }, "connection refused"},
		"no answer":              {true, func(f faulty) { f.Hang() }, "timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			parallelUnlessFullScale(t)
			f := startFaulty(t)
			// The timeout is not scaled: it must end while go-redis is still dialling again and again.
			l := openWatched(t, core.Config{Redis: f.client, Timeout: defaultTimeout})
			if outage.connected {
				l.recovers(tenAnHour)
			}

			outage.begin(f)
			require.Eventually(t, func() bool {
				l.allow(tenAnHour)
				return l.log.errors() > 0 && l.opened.Load() > 0
			}, eventually, poll, "the outage was never reported")
			assert.Contains(t, l.log.String(), outage.cause)
			assert.Equal(t, 1, l.log.errors(), l.log.String())
		})
	}
}

func TestCalmLogGivesAShortFailureOneLine(t *testing.T) {
	parallelUnlessFullScale(t)
	f := startFaulty(t)
	l := openWatched(t, core.Config{Redis: f.client})
	l.recovers(tenAnHour)

	f.Hold()
	require.Error(t, l.allow(tenAnHour).StoreErr)
	f.Heal()
	l.recovers(tenAnHour)

	require.Eventually(t, func() bool { return l.logLines() > 0 }, eventually, poll, "the failure was never logged")
	assert.Never(t, func() bool { return l.logLines() > 1 }, logDelay, poll, "it got a second line")
}
