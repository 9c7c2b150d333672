package redisstore

import (
	"context"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxAttempts = 24 // enough to use up a pool of dead connections
	// After this long without traffic, a connection may have died without a
	// word, so the first attempts get only a share of the timeout each.
	staleAfter = time.Second
	hastyShare = 5
	hastyTries = 3
)

// linkState is what a lane knew of its node when a batch left.
type linkState struct {
	quiet, rtt time.Duration
	busy       bool
}

// once stops go-redis from resending a command, which could charge twice.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// send runs b's requests and leaves each its outcomes or error. It returns how
// many it sent, and an error if Redis served none of them.
func (w *worker) send(ctx context.Context, b *batch, link linkState) (sent int, err error) {
	l, s := w.lane, w.lane.store
	g, spanning, err := w.prepare(ctx, b)
	if err != nil {
		for i := range b.requests {
			b.requests[i].err = err
		}
		if errors.Is(err, errRegroup) {
			return 0, nil
		}
		return 0, err
	}

	calls := w.plan(b, g, spanning)
	w.serial++
	// A receipt for each call doubles a sharded batch's cost. A busy lane's
	// connections are alive, so it does without, and a lost reply is a failure.
	receipts := len(calls) <= 4 || link.quiet > 10*time.Millisecond+link.rtt
	for _, c := range calls {
		sent += len(c.requests)
		if receipts && !c.solo && (c.writes || b.probe) {
			c.receipt = c.keys[0] + w.name
			if g == anyKeys {
				c.receipt = s.cfg.Prefix + "{%%}" + w.name
			}
		}
	}

	served, troubled := false, false
	todo := append(w.todo[:0], calls...)
	for attempt := 0; len(todo) > 0; attempt++ {
		client := w.client
		if w.hasty != nil && attempt < hastyTries && link.quiet > staleAfter &&
			link.rtt > 0 && 4*link.rtt < s.cfg.Timeout/hastyShare {
			client = w.hasty
		}
		w.exchange(ctx, client, b, todo, g, link.busy)
		last := attempt == maxAttempts || ctx.Err() != nil || s.elapsed() >= b.deadline
		todo = slices.DeleteFunc(todo, func(c *call) bool {
			again, cause := w.receive(b, c)
			troubled = troubled || c.unsure
			if again && !last {
				return false
			}
			if cause == nil || errors.Is(cause, errRegroup) || errors.Is(cause, errSolo) {
				served, c.unsure = true, false
			} else {
				cause = l.wrap(cause)
				err = cause
			}
			w.settle(b, c, cause)
			return true
		})
	}
	w.todo = todo
	if troubled {
		w.rename()
	}
	if served {
		err = nil
	}
	return sent, err
}

// prepare learns the server's layout if need be. It returns the grain to send
// at, and what to tell requests that are too wide for it.
func (w *worker) prepare(ctx context.Context, b *batch) (g grain, spanning, err error) {
	l, s := w.lane, w.lane.store
	if l == s.root {
		err = s.learnSlots(ctx, b.keys[0].key)
	}
	if s.grainFor(false) == unknown {
		if err = s.learnGrain(ctx, w.client); isReply(err) {
			// It takes no writes, say. Reads and Reset may still work, a key at a time.
			return singleKey, errSolo, nil
		}
	}
	if err != nil && !errors.Is(err, errRegroup) {
		err = l.wrap(err)
	}
	return s.grainFor(false), errRegroup, err
}

// isReply reports whether err is Redis's own word, after which nothing is in doubt.
func isReply(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// exchange sends calls and waits for their replies.
func (w *worker) exchange(ctx context.Context, client redis.UniversalClient, b *batch, calls []*call, g grain, busy bool) {
	s := w.lane.store
	offset := w.lane.offset.Load()
	h := header{
		now: s.elapsed().Microseconds() + offset, deadline: b.deadline.Microseconds() + offset,
		forceWrite: b.probe, busy: busy, serial: w.serial,
	}
	if s.cfg.Clock != nil {
		h.now, h.deadline = s.cfg.Clock(), math.MaxInt64
		h.testClock = h.now
	}
	for _, c := range calls {
		c.cmd = c.command(ctx, h, s.receiptTTL(c.quota))
	}
	if g == anyKeys && len(calls) == 1 {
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
		args = append(args, "eval", scriptArg)
	} else {
		args = append(args, "evalsha", scriptSHAArg)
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

// receive reads c's reply. It returns whether c can safely be sent again, and its error if it is not.
func (w *worker) receive(b *batch, c *call) (again bool, err error) {
	s := w.lane.store
	reply, err := c.cmd.Text()
	if err == nil {
		ran, now, states, err := readHeader(reply)
		if err != nil {
			return false, err
		}
		w.lane.offset.Store(now - s.elapsed().Microseconds())
		if !ran {
			return true, errTimeout // or our idea of its clock was wrong, and is mended now
		}
		return false, c.replay(b, now, states)
	}
	if !isReply(err) {
		var op *net.OpError
		if (errors.As(err, &op) && op.Op == "dial") || errors.Is(err, redis.ErrClosed) || errors.Is(err, redis.ErrPoolTimeout) {
			return false, err
		}
		c.unsure = c.writes
		return c.receipt != "" || !c.writes, err
	}
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		c.source = true
		return true, err
	case c.unsure: // it may be sent only as it was, receipt and all
		return redis.IsTryAgainError(err), err
	case redis.HasErrorPrefix(err, "CROSSSLOT") && s.grain.CompareAndSwap(int32(anyKeys), int32(sameTag)):
		return false, errRegroup
	case c.solo:
		return redis.IsTryAgainError(err), err
	case redis.HasErrorPrefix(err, "CROSSSLOT"), redis.IsTryAgainError(err):
		return false, errSolo // while a slot migrates, only one-key scripts get through
	}
	return false, err
}

// settle leaves c's error, if any, with its requests.
func (w *worker) settle(b *batch, c *call, err error) {
	if err == nil {
		return
	}
	var unsure *receipt
	if c.unsure {
		unsure = &receipt{route: c.keys[0], key: c.receipt, serial: w.serial}
	}
	for _, i := range c.requests {
		b.requests[i].err, b.requests[i].unsure = err, unsure
	}
}
