package batcher

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPatienceThatEndsDuringTheWatchdogsSleepIsKept(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(hang)
		f.start() // the watchdog goes to sleep for a whole step
		f.sleep(ms)
		r := f.startWith(t.Context(), 1, 2*ms).wait()
		require.ErrorIs(t, r.err, ErrTimeout)
		require.LessOrEqual(t, r.took, 2*ms)
	})
}
