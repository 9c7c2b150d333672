package redisstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
)

// Each refund stands for a caller, who sweeps its gap at some later time while others refund, sweep and charge.
func TestLogIsExactAfterRefundsAndSweepsInAnyOrder(t *testing.T) {
	for seed, entries := range []int{200, 600, 3 * sweepEntries} {
		t.Run(fmt.Sprint(entries, " entries"), func(t *testing.T) {
			l := &longLog{fixture: newFixture(t), Rand: rand.New(rand.NewPCG(uint64(seed), 2)), op: opFor(algo.Log, "a", 100_000)}
			l.stopOwnSweeps()
			// The entries fill the window, so that the oldest leave it while the test goes on.
			l.spacing = l.op.Period / int64(entries)
			for range entries {
				l.charge()
			}
			for range 300 {
				switch roll := l.IntN(10); {
				case roll < 5:
					l.refund()
				case roll < 8 && len(l.gaps) > 0:
					l.sweep()
				default:
					l.charge()
				}
			}
			for len(l.gaps) > 0 {
				l.sweep()
			}
			require.Greater(t, l.sweeps, 50)

			// Move the cutoff past one entry after another.
			for _, at := range l.times {
				l.now = max(l.now, at+l.op.Period)
				peek := requestFor(algo.Peek, l.op)
				want := l.sendToBoth(peek)[peek][0]
				require.Equal(t, answerOf(want), answerOf(peek.ops[0]), "with the entries after %d", at)
			}
		})
	}
}

// longLog is one sliding log in both stores, and the gaps that its callers have yet to sweep.
type longLog struct {
	*fixture
	*rand.Rand
	op      algo.Op
	spacing int64
	times   []int64
	charges []algo.Op
	gaps    []gap
	sweeps  int
}

// stopOwnSweeps leaves the sweeping to the test, by sending through a store that is closed and so starts none.
func (l *longLog) stopOwnSweeps() {
	closed := open(l.t, l.client, l.store.cfg.Clock)
	do(l.t, closed, algo.Peek, l.op)
	closed.Close()
	l.sender = newSender(closed.root)
}

func (l *longLog) charge() {
	l.now += l.spacing
	r := requestFor(algo.Take, l.op)
	r.ops[0].Cost = 1 + l.Int64N(3)
	want := l.sendToBoth(r)[r][0]
	require.GreaterOrEqual(l.t, r.ops[0].Used, want.Used, "a gap may count too much, but never too little")
	l.times = append(l.times, l.now)
	l.charges = append(l.charges, r.ops[0])
}

// refund gives back all or part of a charge. Half of them are neighbours, so that their gaps meet.
func (l *longLog) refund() {
	i := l.IntN(len(l.charges))
	if l.IntN(2) == 0 {
		i = len(l.charges)/2 + l.IntN(5)
	}
	op := l.charges[i].Refund()
	op.Cost = max(op.Cost, -1-l.Int64N(3))
	l.charges = slices.Delete(l.charges, i, i+1)
	l.sendAndNoteGaps(requestFor(algo.Settle, op))
}

// sweep takes one step of Store.closeGap, for any of the gaps.
func (l *longLog) sweep() {
	i := l.IntN(len(l.gaps))
	r := requestFor(algo.Settle, l.op)
	r.sweep = actionSweep
	r.ops[0].At = l.gaps[i].at
	l.gaps = slices.Delete(l.gaps, i, i+1)
	l.sweeps++
	l.sendAndNoteGaps(r)
}

func (l *longLog) sendAndNoteGaps(r *request) {
	l.sendToBoth(r)
	l.gaps = append(l.gaps, r.gaps...)
}

func TestRefundReturnsOnceItsGapIsSwept(t *testing.T) {
	const entries = 3 * sweepEntries
	l := &longLog{fixture: newFixture(t), Rand: rand.New(rand.NewPCG(1, 2)), op: opFor(algo.Log, "a", 100_000), spacing: 1}
	for range entries {
		l.charge()
	}
	// This entry is too far from both ends for one sweep.
	before, middle := l.used(l.op), l.charges[entries/2]
	do(t, l.store, algo.Settle, middle.Refund())
	require.Equal(t, before-middle.Cost, l.used(l.op))
}

func TestSweepThatIsSentAgainFindsTheGapThatItMoved(t *testing.T) {
	l := &longLog{fixture: newFixture(t), Rand: rand.New(rand.NewPCG(1, 2)), op: opFor(algo.Log, "a", 100_000), spacing: 1}
	l.stopOwnSweeps()
	for range 3 * sweepEntries {
		l.charge()
	}
	before, middle := l.used(l.op), l.charges[sweepEntries+1]
	l.sendAndNoteGaps(requestFor(algo.Settle, middle.Refund()))
	first := l.gaps[0]
	l.sweep() // and its reply is lost

	again := requestFor(algo.Settle, l.op)
	again.sweep, again.ops[0].At = actionSweepAgain, first.at
	l.gaps = nil
	l.sendAndNoteGaps(again)
	l.sweep()
	require.Equal(t, before-middle.Cost, l.used(l.op))
}
