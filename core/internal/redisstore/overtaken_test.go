package redisstore

import (
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
)

// overtake has the first attempt at a request held up in the network, and the second one answered.
// It returns a function that delivers the first.
func (f *fixture) overtake(call *request) (deliverFirst func()) {
	r := f.runWithReceipt(call)
	first := r.command(f.t.Context(), f.profile().scripts, timing{now: f.now, deadline: endOfTime})
	r.cmd = redis.NewCmd(f.t.Context())
	r.cmd.SetErr(os.ErrDeadlineExceeded)
	again, _ := f.sender.receive(r, f.profile(), time.Now())
	require.True(f.t, again)
	sendTogether(f.t, f.sender, []*run{r})
	return func() { require.NoError(f.t, f.client.Process(f.t.Context(), first)) }
}

func TestRefusedCallIsNotChargedByAnAttemptThatWasOvertaken(t *testing.T) {
	f := newFixture(t)
	op := opFor(algo.Quota, "a", 1)
	charge := do(t, f.store, algo.Take, op)
	call := requestFor(algo.Take, op)
	deliverFirst := f.overtake(call)
	require.False(t, call.ops[0].Fits)

	do(t, f.store, algo.Settle, charge.Refund())
	deliverFirst()
	require.Zero(t, f.used(op))
}

func TestResetOfNothingIsNotRepeatedByAnAttemptThatWasOvertaken(t *testing.T) {
	f := newFixture(t)
	op := opFor(algo.Quota, "a", 9)
	deliverFirst := f.overtake(requestFor(algo.Reset, op))

	do(t, f.store, algo.Take, op)
	deliverFirst()
	require.EqualValues(t, 1, f.used(op))
}
