package redisstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

var errWrongNumbers = errors.New("its Lua gives wrong numbers, so it cannot count")

// The self-test's numbers fill all the bytes of a stored state, and their products do not fit a double.
const (
	testCount  = 999_999_999_999_989
	testPeriod = 10*algo.Second + 7
	testStart  = 1_900_000_000_123_457
)

// testSteps are the self-test's calls on one counter. Each reply shows what the step before it stored.
var testSteps = []struct {
	mode        algo.Mode
	after, cost int64
}{
	{algo.Take, 0, testCount - 11},
	{algo.Take, testPeriod * 3 / 7, testCount / 3},
	{algo.Peek, testPeriod * 4 / 7, 1},
}

// queueSelfTest has the script that decides work through known steps on a token bucket.
// It returns a function that compares the replies with Go's own arithmetic.
func queueSelfTest(ctx context.Context, pipe redis.Pipeliner, d dialect, key string) (verify func() error) {
	d.noClock = true
	spec := algo.Spec{Kind: algo.Bucket, N: testCount, Cap: testCount, Period: testPeriod}
	runs := make([]*run, len(testSteps))
	for i, step := range testSteps {
		at := timing{now: testStart + step.after, deadline: endOfTime}
		runs[i] = queueRun(ctx, pipe, d, step.mode, key, algo.Op{Spec: spec, Cost: step.cost}, at)
	}
	pipe.Eval(ctx, "return redis.call('UNLINK', KEYS[1])", []string{key})

	return func() error {
		want := []algo.Op{{Spec: spec}}
		for i, step := range testSteps {
			text, err := runs[i].cmd.Text()
			if IsReply(err) && !isRejection(err) && mentions(err, "script") {
				return fmt.Errorf("its Lua is wrong for Headgate's scripts: %w", err)
			} else if err != nil {
				return err
			}
			want[0].Now, want[0].Cost = testStart+step.after, step.cost
			want[0].Advance()
			algo.Decide(want, step.mode == algo.Take)
			reply, err := parseReply(text)
			wellFormed := err == nil && reply.status == statusDone && runs[i].replay(reply) == nil
			if !wellFormed || runs[i].requests[0].ops[0].Outcome != want[0].Outcome {
				return errWrongNumbers
			}
		}
		return nil
	}
}

// queueRun queues a run of one op, with testScript's source.
func queueRun(ctx context.Context, pipe redis.Pipeliner, d dialect, mode algo.Mode, key string, op algo.Op, t timing) *run {
	only := &request{terms: terms{mode: mode}, ops: []algo.Op{op}, keys: []Key{{Text: key}}}
	r := pack([]*request{only}, singleKey)[0]
	r.sendSource = true
	r.cmd = r.command(ctx, &scriptSet{decideScript: scriptsFor(d)[testScript]}, t)
	_ = pipe.Process(ctx, noRetry{r.cmd}) // this only queues it
	return r
}
