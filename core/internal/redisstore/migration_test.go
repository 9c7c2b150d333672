package redisstore

import (
	"io"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// While a slot migrates, a run can have only its counter's key: no receipt, and no key beside it.
func TestRefundsWhileTheirSlotMigrates(t *testing.T) {
	cluster := redistest.StartCluster(t, 2, 0)
	before := open(t, cluster.Client(), nil)
	hourly := func(kind algo.Kind, n, lockout int64) algo.Op {
		op := opFor(kind, "a", n)
		op.Period, op.Lockout = algo.Hour.Span(), lockout
		return op
	}

	log := hourly(algo.Log, 100_000, 0)
	var entries []algo.Op
	for range 3 * sweepEntries {
		entries = append(entries, do(t, before, algo.Take, log))
	}
	lockedOut := do(t, before, algo.Take, hourly(algo.Sliding, 1, algo.Minute.Span()))
	blocked := do(t, before, algo.Take, hourly(algo.Fixed, 5, algo.Minute.Span()))
	block := blocked
	block.Cost = algo.Day.Span()
	do(t, before, algo.Block, block)

	cluster.BeginMigration("{a}", nil)
	// This store has no receipt in the slot yet, so each of its runs that takes one is turned away.
	s := open(t, cluster.Client(), nil)
	refund := func(charge algo.Op) (after algo.Op) {
		time.Sleep(2 * idleTime)
		do(t, s, algo.Settle, charge.Refund())
		return do(t, s, algo.Peek, charge)
	}

	t.Run("a lockout is lifted", func(t *testing.T) { require.True(t, refund(lockedOut).Fits) })
	t.Run("a block stays", func(t *testing.T) { require.False(t, refund(blocked).Fits) })
	t.Run("a gap is swept", func(t *testing.T) {
		require.EqualValues(t, len(entries)-1, refund(entries[len(entries)/2]).Used)
	})
}

// replyLoser loses one pipeline's replies for each function that it is sent, and then runs that.
type replyLoser chan func()

func (h replyLoser) around(cmds []redis.Cmder, send func() error) error {
	err := send()
	select {
	case then := <-h:
		for _, cmd := range cmds {
			cmd.SetErr(io.EOF)
		}
		then()
		return io.EOF
	default:
		return err
	}
}

// With one key it would get through, but would not find its receipt.
func TestRunThatMayHaveRunIsNotSentAgainWithOneKey(t *testing.T) {
	cluster := redistest.StartCluster(t, 2, 0)
	client, loser := cluster.Client(), make(replyLoser, 1)
	client.AddHook(redistest.AroundPipeline(loser.around))
	s := open(t, client, nil)
	quota := monthlyQuota()
	do(t, s, algo.Take, quota)

	loser <- func() { cluster.BeginMigration("{a}", nil) }
	unanswered, err := s.Do(t.Context(), algo.Take, []algo.Op{quota})
	require.NoError(t, err)
	require.EqualValues(t, 2, do(t, s, algo.Peek, quota).Used)
	require.Len(t, unanswered, 1)
}

func TestReceiptThatCannotBeFetchedDuringAMigrationOpensNoBreaker(t *testing.T) {
	cluster := redistest.StartCluster(t, 2, 0)
	client, loser := cluster.Client(), make(replyLoser, 1)
	client.AddHook(redistest.AroundPipeline(loser.around))
	s := open(t, client, nil)
	quota := monthlyQuota()
	do(t, s, algo.Take, quota)

	// The counter and the receipt are now on different nodes.
	var migration *redistest.Migration
	loser <- func() {
		migration = cluster.BeginMigration("{a}", nil)
		migration.MoveKeys(1)
	}
	_, err := s.Do(t.Context(), algo.Take, []algo.Op{quota})
	require.NoError(t, err)
	for range 5 {
		s.ResolveUnanswered()
	}
	require.True(t, s.AnyUnanswered())
	require.EqualValues(t, 2, do(t, s, algo.Peek, quota).Used)

	migration.Finish()
	s.ResolveUnanswered()
	require.False(t, s.AnyUnanswered())
}
