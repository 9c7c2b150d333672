package redisstore

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	maxAttempts = 24 // enough to use up a pool of dead connections
	// After this long without traffic, a connection may have died without a
	// word, so the first attempts are made in haste.
	staleAfter    = time.Second
	hastyAttempts = 3
)

// flight is a batch on its way.
type flight struct {
	batch      *batch
	leftAt     time.Duration
	quiet, rtt time.Duration // how long ago the lane's last reply came, and how long it took
	busy       bool

	grain    grain
	todo     []*call // those yet to be answered
	attempts int
	sent     int   // requests
	served   bool  // Redis answered some call
	err      error // of some call
}

// once stops go-redis from resending a command, which could charge twice.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// context ends when the batch does.
func (w *worker) context() context.Context {
	return batchContext{context.Background(), w.batch.done, w.lane.store.base.Add(w.batch.deadline)}
}

// send runs the batch's requests, and leaves each its outcomes or its error.
func (w *worker) send() {
	g, spanning, err := w.prepare(w.context())
	if err == nil {
		w.begin(g, spanning)
		w.persist()
		return
	}
	for i := range w.batch.requests {
		w.batch.requests[i].err = err
	}
	if !errors.Is(err, errRegroup) {
		w.err = err
	}
}

// begin plans the batch's calls.
func (w *worker) begin(g grain, spanning error) {
	b, s := w.batch, w.lane.store
	w.grain, w.todo = g, append(w.todo, w.plan(b, g, spanning)...)
	w.serial++
	// A receipt for each call doubles a sharded batch's cost. A busy lane's
	// connections are alive, so it does without, and a lost reply is a failure.
	receipts := len(w.todo) <= 4 || w.quiet > 10*time.Millisecond+w.rtt
	// Sets are written as the script goes, so now and then it tries every right first, on a new receipt.
	check := (b.probe || w.leftAt >= w.checkAt) && slices.ContainsFunc(w.todo, func(c *call) bool { return c.sets && (c.writes || b.probe) })
	if check {
		w.checkAt = w.leftAt + time.Second
		w.rename()
	}
	for _, c := range w.todo {
		w.sent += len(c.requests)
		switch {
		case !receipts || c.solo || (!c.writes && !b.probe):
		case g == anyKeys:
			c.receipt = s.cfg.Prefix + "{%%}" + w.name
		default:
			c.receipt = c.keys[0] + w.name
		}
		c.checkRights = check && c.sets && c.receipt != ""
	}
	if w.sent > 0 && !b.probe {
		s.cfg.OnBatch(w.sent)
	}
}

// persist makes attempts until every call has an answer or an error.
func (w *worker) persist() {
	for ctx := w.context(); len(w.todo) > 0; {
		if w.hasty != nil && w.attempts < hastyAttempts && w.quiet > staleAfter && w.lane.quick(w.rtt) {
			w.attempt(ctx, w.hasty)
		} else {
			w.attempt(ctx, w.client)
		}
	}
}

// attempt sends the calls that are still to do, and keeps those worth another try.
func (w *worker) attempt(ctx context.Context, client redis.UniversalClient) {
	w.exchange(ctx, client)
	w.attempts++
	w.todo = slices.DeleteFunc(w.todo, func(c *call) bool {
		again, err := w.receive(c)
		if again && w.attempts < maxAttempts && w.lane.store.elapsed() < w.batch.deadline {
			return false
		}
		if c.unsure {
			w.rename()
		}
		if err == nil || sentBack(err) {
			w.served = true
		} else {
			err = w.lane.wrap(err)
			w.err, w.checkAt = err, 0
		}
		w.settle(c, err)
		return true
	})
}

// prepare learns the server's layout if need be. It returns the grain to send
// at, and what to tell requests that are too wide for it.
func (w *worker) prepare(ctx context.Context) (g grain, spanning, err error) {
	l, s := w.lane, w.lane.store
	if l == s.root {
		err = s.learnSlots(ctx, w.batch.keys[0].key)
	}
	if s.grainFor(false) == unknown {
		charges := func(r request) bool { return r.mode == algo.Take || r.mode == algo.Settle }
		if err = s.learnGrain(ctx, w.client); isReply(err) && !slices.ContainsFunc(w.batch.requests, charges) {
			// It takes no writes, say. Peek and Reset may still work, a key at a time.
			return singleKey, errSolo, nil
		}
	}
	if err != nil && !errors.Is(err, errRegroup) {
		err = l.wrap(err)
	}
	return s.grainFor(false), errRegroup, err
}

// exchange sends the calls that are still to do, and waits for their replies.
func (w *worker) exchange(ctx context.Context, client redis.UniversalClient) {
	s, b, calls := w.lane.store, w.batch, w.todo
	offset := w.lane.offset.Load()
	h := header{
		now: s.elapsed().Microseconds() + offset, deadline: b.deadline.Microseconds() + offset,
		forceWrite: b.probe, busy: w.busy, serial: w.serial,
	}
	if s.cfg.Clock != nil {
		h.now, h.deadline = s.cfg.Clock(), math.MaxInt64
		h.testClock = h.now
	}
	for _, c := range calls {
		c.cmd = c.command(ctx, h, s.receiptTTL(c.quota))
	}
	if w.grain == anyKeys && len(calls) == 1 {
		_ = client.Process(ctx, once{calls[0].cmd}) // the command keeps its error
		return
	}
	pipe := client.Pipeline()
	for _, c := range calls {
		_ = pipe.Process(ctx, once{c.cmd}) // only queues it
	}
	if _, err := pipe.Exec(ctx); err != nil {
		for _, c := range calls {
			if c.cmd.Err() == nil && c.cmd.Val() == nil {
				c.cmd.SetErr(err)
			}
		}
	}
}

func (c *call) command(ctx context.Context, h header, receiptTTL time.Duration) *redis.Cmd {
	args := make([]any, 0, len(c.keys)+7)
	if c.source {
		args = append(args, "eval", c.script.source)
	} else {
		args = append(args, "evalsha", c.script.sha)
	}
	args = append(args, len(c.keys)+int(flag(c.receipt != "")))
	for _, key := range c.keys {
		args = append(args, key)
	}
	if c.receipt == "" {
		args = append(args, c.encode(h))
	} else {
		args = append(args, c.receipt, c.encode(h), strconv.FormatInt(receiptTTL.Milliseconds(), 10))
	}
	cmd := redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return cmd
}
