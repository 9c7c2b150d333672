package redisstore

import (
	"context"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	// nearEntries is how many entries of a sliding log a refund renumbers by itself.
	nearEntries = 32
	// sweepEntries is how many one sweep renumbers, which holds Redis for about a millisecond.
	sweepEntries = 400
	// pausePerEntry is about forty times what Redis needs to renumber one. Less would keep Redis
	// busy with sweeps, and more would hold up the response that waits for its refund.
	pausePerEntry = 150 * time.Microsecond
	longestPause  = 200 * time.Millisecond
)

// gap is what a refund has left in a sliding log's running totals. See lua/logrefund.lua.
type gap struct {
	op           int
	at           int64 // the gap follows the entries up to this time
	entriesAfter int64
}

// closeGap sweeps a gap out of its log. It pauses first, because a sweep from any process closes
// every gap that it meets: the refunds of one pause share a sweep, however many they are.
func (s *Store) closeGap(ctx context.Context, g gap, spec algo.Spec, key Key) error {
	time.Sleep(min(time.Duration(g.entriesAfter)*pausePerEntry, longestPause))
	for {
		ops := []algo.Op{{Spec: spec}}
		ops[0].At = g.at
		r := newRequest(terms{mode: algo.Settle, sweep: true}, []int{0}, ops, []Key{key})
		if _, err := s.nodeFor(key.Text).submit(ctx, r, s.patience); err != nil {
			return err
		}
		if len(r.gaps) == 0 {
			return nil
		}
		g = r.gaps[0]
	}
}
