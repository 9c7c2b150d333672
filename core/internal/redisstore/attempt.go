package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// An attempt is one pipeline of a flight's runs. This file sends it, and says what each reply or error means for its run.

// once stops go-redis from sending a command again, which could charge twice.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// exchange sends runs as one pipeline, and leaves each its reply or its error in cmd.
func (s *sender) exchange(ctx context.Context, client redis.UniversalClient, p *profile, runs []*run, timeLeft time.Duration) {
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
		if r.serverTime != 0 && !p.dialect.noClock {
			// Our estimate runs on while a server's clock may stand still, just before a period ends.
			own.now = r.serverTime
		}
		r.cmd = r.command(ctx, p.scripts, own)
		_ = pipe.Process(ctx, once{r.cmd}) // this only queues it
	}
	var reading *redis.TimeCmd
	if p.readsClock {
		reading = pipe.Time(ctx)
	}
	sentAt := time.Now()
	_, err := pipe.Exec(ctx)
	for _, r := range runs {
		if err != nil && r.cmd.Err() == nil && r.cmd.Val() == nil {
			r.cmd.SetErr(err)
		}
	}
	if reading != nil && reading.Err() == nil && !reading.Val().IsZero() {
		n.clock.correct(reading.Val().UnixMicro(), sentAt)
	}
}

// receive concludes r if it has its reply. Otherwise it returns why not, and whether r can safely be sent again.
func (s *sender) receive(r *run, p *profile, sentAt time.Time) (again bool, err error) {
	text, err := r.cmd.Text()
	if err != nil {
		return s.classify(r, err)
	}
	reply, err := parseReply(text)
	if err != nil {
		r.mayHaveRun = r.writes
		return false, err
	}
	if r.sendSource {
		p.loaded[r.script].Store(true)
	}
	// A reply from a receipt has the time of an earlier attempt.
	if fresh := r.script != cancelScript && (!r.mayHaveRun || reply.status == statusUntimely); fresh && !p.dialect.noClock {
		s.node.clock.correct(reply.now, sentAt)
	}
	if reply.status == statusUntimely {
		r.serverTime = reply.now
		return r.maySendAgain(), s.node.errTimeout
	}
	if r.script == cancelScript {
		_ = r.requests[0].about.conclude(reply, s.node.store) // a malformed receipt is that run's failure
		reply.status = statusDone
	}
	return false, r.conclude(reply, s.node.store)
}

// maySendAgain reports whether another attempt at r cannot charge twice.
func (r *run) maySendAgain() bool {
	return !r.mayHaveRun || time.Now().Before(r.receipt.expires)
}

// classify is receive for a run that ended in err.
func (s *sender) classify(r *run, err error) (again bool, cause error) {
	store := s.node.store
	switch {
	case neverLeft(err):
		return false, err
	case !isReply(err):
		r.mayHaveRun = r.writes
		return r.maySendAgain(), err
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		r.sendSource = true
		return r.maySendAgain(), err
	case redis.IsTryAgainError(err) && (r.mayHaveRun || r.solo):
		return r.maySendAgain(), err
	case r.mayHaveRun || r.solo:
	case isCrossSlot(err) && store.layout.CompareAndSwap(int32(anyKeys), int32(sameTag)):
		return false, errAgain
	case isCrossSlot(err), redis.IsTryAgainError(err):
		return false, errSolo // while a slot migrates, only scripts with one key get through
	}
	if isRefusal(err) || mentions(err, "script") {
		s.node.suspect.Store(true)
	}
	r.mayHaveRun = r.mayHaveRun || (r.writes && !isRefusal(err))
	return false, err
}
