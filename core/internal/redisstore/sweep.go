package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
)

const (
	// nearEntries is how many entries of a sliding log a refund renumbers by itself.
	nearEntries = 32
	// sweepEntries is how many one sweep renumbers, which holds Redis for about a millisecond.
	sweepEntries = 400
	// pausePerEntry is about forty times what Redis needs to renumber one. Less would keep Redis
	// busy with sweeps, and more would hold up the response that waits for its refund.
	pausePerEntry = 150 * time.Microsecond
	longestPause  = 150 * time.Millisecond
	// sweepRetries, each after longestPause, outlast a failover.
	sweepRetries = 200
)

// gap is what a refund has left in a sliding log's running totals. See lua/logrefund.lua.
type gap struct {
	op           int
	at           int64 // the gap follows the entries up to this time
	entriesAfter int64
}

// startSweeps sees to the gaps of a refund that has been answered, whether or not its caller is still there.
func (s *Store) startSweeps(r *request) {
	if r.sweep {
		return // its own goroutine carries on
	}
	for _, g := range r.gaps {
		spec, key := r.ops[g.op].Spec, r.keys[g.op]
		r.sweeps = append(r.sweeps, s.sweeps.Go(func() { s.closeGap(g, spec, key) }))
	}
}

// closeGap sweeps a gap out of its log. It pauses first, because a sweep from any process closes
// every gap that it meets: the refunds of one pause share a sweep, however many they are.
func (s *Store) closeGap(g gap, spec algo.Spec, key Key) {
	background.Await(s.closing, min(time.Duration(g.entriesAfter)*pausePerEntry, longestPause))
	retry := false
	for failures := 0; failures < sweepRetries; {
		ops := []algo.Op{{Spec: spec}}
		ops[0].At = g.at
		r := newRequest(terms{mode: algo.Settle, sweep: true, sweepAgain: retry}, []int{0}, ops, []Key{key})
		_, err := s.nodeFor(key.Text).submit(context.Background(), r, s.patience)
		retry = err != nil
		switch {
		case errors.Is(err, algo.ErrClosed), err == nil && len(r.gaps) == 0:
			return
		case err == nil:
			g = r.gaps[0]
		default:
			failures++
			background.Await(s.closing, longestPause)
		}
	}
}
