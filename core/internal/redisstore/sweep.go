package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
)

const (
	// nearEntries is how many entries of a sliding log a refund renumbers by itself. Most refunds are of an entry that near the end.
	nearEntries = 32
	// sweepEntries is how many one sweep renumbers, which holds Redis for about a millisecond.
	sweepEntries = 400
	// pausePerEntry is about forty times what Redis needs to renumber one. Less would keep Redis
	// busy with sweeps, and more would hold up the response that waits for its refund.
	pausePerEntry = 150 * time.Microsecond
	// longestPause leaves the sweep time to end within the default timeout.
	longestPause = 150 * time.Millisecond
	// sweepRetries, each after longestPause, outlast a failover.
	sweepRetries = 200
)

// gap is what a refund has left in a sliding log's running totals. See lua/logrefund.lua.
type gap struct {
	op           int   // the refund's index in its request
	at           int64 // the gap follows the entries up to this time
	entriesAfter int64
}

// startSweeps sees to the gaps of a request that has been answered, whether or not its caller is still there.
func (s *Store) startSweeps(r *request) {
	if r.sweep != 0 {
		return // its own goroutine carries on
	}
	for _, g := range r.gaps {
		spec, key := r.ops[g.op].Spec, r.keys[g.op]
		r.sweeps = append(r.sweeps, s.sweeps.Go(func() { s.closeGap(g, spec, key) }))
	}
}

// awaitSweeps lets a caller see its refund in its next call, unless that takes longer than timeLeft.
func awaitSweeps(sweeps []<-chan struct{}, timeLeft time.Duration) {
	giveUpAt := time.Now().Add(timeLeft)
	for _, swept := range sweeps {
		background.Await(swept, time.Until(giveUpAt))
	}
}

// closeGap sweeps a gap out of its log. It pauses first, because a sweep from any process closes
// every gap that it meets: the refunds of one pause share a sweep, however many they are.
func (s *Store) closeGap(g gap, spec algo.Spec, key Key) {
	background.Await(s.closing, min(time.Duration(g.entriesAfter)*pausePerEntry, longestPause))
	t := terms{mode: algo.Settle, sweep: actionSweep}
	for failures := 0; failures < sweepRetries; {
		r := &request{terms: t, ops: []algo.Op{{Spec: spec}}, keys: []Key{key}}
		r.ops[0].At = g.at
		_, err := s.nodeFor(key.Text).submit(context.Background(), r, s.patience)
		switch {
		case errors.Is(err, algo.ErrClosed), err == nil && len(r.gaps) == 0:
			return
		case err == nil:
			g = r.gaps[0]
			t.sweep = actionSweep
		case errors.Is(err, errOneKey):
			t.oneKey = true
		default:
			failures++
			t.sweep = actionSweepAgain
			background.Await(s.closing, longestPause)
		}
	}
}
