package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// An attempt is one pipeline of a flight's runs. This file sends it, and says what each reply or error means for its run.

// noRetry stops go-redis from sending a command again, which could charge twice.
type noRetry struct{ *redis.Cmd }

func (noRetry) NoRetry() bool { return true }

// attempt sends runs as one pipeline, and leaves each its reply or its error in cmd.
// A run that reaches Redis after timeLeft does nothing.
func (s *sender) attempt(ctx context.Context, client redis.UniversalClient, p *profile, runs []*run, timeLeft time.Duration) {
	n := s.node
	now := n.clock.now()
	t := timing{now: now, deadline: now + timeLeft.Microseconds()}
	if testClock := n.store.cfg.Clock; testClock != nil {
		t = timing{now: testClock(), deadline: endOfTime}
	}
	pipe := client.Pipeline()
	var sourceSent [len(scriptFiles)]bool
	for _, r := range runs {
		if !sourceSent[r.script] && !p.loaded[r.script].Load() {
			r.sendSource = true
			sourceSent[r.script] = true
		}
		own := t
		if r.untimelyAt != 0 && !p.dialect.noClock {
			// Our estimate runs on while a server's clock may stand still, just before a period ends.
			own.now = r.untimelyAt
		}
		r.cmd = r.command(ctx, p.scripts, own)
		_ = pipe.Process(ctx, noRetry{r.cmd}) // this only queues it
	}
	var reading *redis.TimeCmd
	if p.timeIsBarred {
		reading = pipe.Time(ctx)
	}
	sentAt := time.Now()
	_, err := pipe.Exec(ctx)
	for _, r := range runs {
		// A pipeline that fails early may leave its commands with neither a reply nor an error.
		if err != nil && r.cmd.Err() == nil && r.cmd.Val() == nil {
			r.cmd.SetErr(err)
		}
	}
	if reading != nil && reading.Err() == nil && !reading.Val().IsZero() {
		n.clock.correct(reading.Val().UnixMicro(), sentAt)
	}
}

// receive concludes r if the last attempt got its reply. Otherwise it returns why not, and whether to make another.
func (s *sender) receive(r *run, p *profile, sentAt time.Time) (again bool, err error) {
	text, err := r.cmd.Text()
	if err != nil {
		return s.receiveError(r, p, err)
	}
	reply, err := parseReply(text)
	if err != nil {
		r.mayHaveRun = r.writes
		return false, err
	}
	if r.sendSource {
		p.loaded[r.script].Store(true)
	}
	if !r.mayBeFromReceipt(reply.status) && !p.dialect.noClock {
		s.node.clock.correct(reply.now, sentAt)
	}
	if reply.status == statusUntimely {
		// Either the callers have gone, or our estimate of the clock was off and is better now.
		r.untimelyAt = reply.now
		return r.isSafeToSend(), s.node.errTimeout
	}
	if r.script == cancelScript {
		// The reply belongs to the run that was asked about. If it is malformed, that run fails and this one does not.
		_ = r.requests[0].receiptOf.conclude(reply, s.node.store)
		reply.status = statusDone
	}
	return false, r.conclude(reply, s.node.store)
}

// mayBeFromReceipt reports whether a reply may have been stored earlier, and so have an old reading of the clock.
func (r *run) mayBeFromReceipt(status byte) bool {
	switch {
	case r.script == cancelScript, status == statusCancelled: // it fetched a receipt, or found the mark in one's place
		return true
	case status == statusUntimely: // which is never stored
		return false
	default:
		return r.mayHaveRun
	}
}

// receiveError is receive for an attempt that ended in err.
func (s *sender) receiveError(r *run, p *profile, err error) (again bool, cause error) {
	// A run in another form would not find this one's receipt, so only one that surely has not run may be split.
	maySplit := !r.mayHaveRun && !r.oneKey
	switch {
	case neverLeft(err):
		return false, err
	case !IsReply(err): // the connection broke or timed out
		r.mayHaveRun = r.writes
		return r.isSafeToSend(), err
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		r.sendSource = true
		return r.isSafeToSend(), err
	case maySplit && isCrossSlot(err) && s.node.store.changeLayout(anyKeys, sameTag):
		return false, errResubmit
	case maySplit && (isCrossSlot(err) || redis.IsTryAgainError(err)):
		return false, errOneKey // while a slot migrates, only scripts with one key get through
	case redis.IsTryAgainError(err):
		return r.isSafeToSend(), err
	}
	rejected := isRejection(err)
	if rejected || mentions(err, "script") {
		p.outdated.Store(true)
	}
	if !rejected {
		r.mayHaveRun = r.writes
	}
	return false, err
}

// isSafeToSend reports whether another attempt at r cannot apply it twice.
func (r *run) isSafeToSend() bool { return !r.mayHaveRun || r.receipt.isKept() }
