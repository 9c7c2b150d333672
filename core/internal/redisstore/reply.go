package redisstore

import (
	"errors"

	"github.com/headgate/headgate/core/internal/algo"
)

// How a run went. The scripts know these numbers.
const (
	statusUntimely  = iota // nothing was done, as the clock was outside the run's range
	statusDone             // the body follows
	statusCancelled        // it was asked about before it had run, and now never will
	statusLacksKey         // nothing was done, as a quota needed the key of its previous period
)

var (
	errMalformed      = errors.New("the script's reply is malformed")
	errMigrating      = errors.New("headgate: a quota cannot reach its previous period while its slot is migrating")
	errReceiptExpired = errors.New("headgate: a reply was lost, and its receipt has expired")
)

// reply is what a script returned.
type reply struct {
	status byte
	now    int64
	body   string
}

func parseReply(text string) (reply, error) {
	if len(text) < 8 || text[0] > statusLacksKey {
		return reply{}, errMalformed
	}
	return reply{status: text[0], now: number(text[1:8]), body: text[8:]}, nil
}

// replay fills in the outcomes of r's requests from a reply whose status is statusDone.
func (r *run) replay(from reply) error {
	body := reader{rest: from.body}
	switch r.script {
	case decideScript:
		r.replayDecisions(&body, from.now)
	case changeScript:
		r.readChanges(&body, from.now)
	case cancelScript:
		return nil
	}
	if body.broken || body.rest != "" {
		return errMalformed
	}
	return nil
}

// replayDecisions starts from the states that the script found, and takes the steps that it took.
func (r *run) replayDecisions(body *reader, now int64) {
	for i := range r.counters {
		r.counters[i].state = body.state()
	}
	counterOf := r.counterOf
	for _, request := range r.requests {
		ops := request.ops
		for i := range ops {
			op, c := &ops[i], &r.counters[counterOf[i]]
			op.State, op.Now, op.Bounds = c.state, now, c.bounds
			if !op.Kind.IsSortedSet() { // the script has advanced those, since only it sees their members
				op.Advance()
			}
		}
		algo.Decide(ops, request.mode == algo.Take)
		for i := range ops {
			op := &ops[i]
			// The script adds a time for just these ops. See lua/judge.lua.
			if op.Kind == algo.Log && op.Cost <= op.Cap && op.Used+op.Cost > op.Cap {
				op.Leaving = body.number()
			}
			if op.Charged && op.Kind == algo.Log {
				op.Aux += op.Cost // its running total
			}
			if op.Charged {
				r.counters[counterOf[i]].state = op.State
			}
		}
		counterOf = counterOf[len(ops):]
	}
}

// readChanges reads the reply of lua/change.lua.
func (r *run) readChanges(body *reader, now int64) {
	for _, request := range r.requests {
		for i := range request.ops {
			op := &request.ops[i]
			op.Outcome = algo.Outcome{Now: now, Charged: true}
			op.At = now
			if op.Kind.IsSortedSet() {
				if g := (gap{op: i, at: body.number(), entriesAfter: body.number()}); g.entriesAfter > 0 {
					request.gaps = append(request.gaps, g)
				}
			} else {
				op.Start, op.Used, op.Aux = now, body.number(), body.number()
			}
			amount, periodEnd := body.number(), body.number()
			switch {
			case request.mode == algo.Usage:
				op.Previous = algo.PeriodUse{Used: amount, End: periodEnd}
			case op.Cost < 0:
				op.Changed = -amount
			default:
				op.Changed = amount
			}
		}
	}
}

// reader takes values off the front of a reply. If one is missing or wrong it gives zeros, and sets broken.
type reader struct {
	rest   string
	broken bool
}

func (r *reader) take(size int) string {
	if len(r.rest) < size {
		r.broken = true
		return ""
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *reader) number() int64 { return number(r.take(7)) }

// state reads a counter as docs/format.md describes it.
func (r *reader) state() (s algo.State) {
	const plain, locked, size = 1, 129, 28
	value := r.take(size)
	if value == "" || (value[0] != plain && value[0] != locked) {
		r.broken = true
		return s
	}
	s.At, s.Used, s.Aux = number(value[1:8]), number(value[14:21]), number(value[21:28])
	s.Start = s.At - number(value[8:14])
	if value[0] == locked {
		s.Lock = r.number()
	}
	return s
}

// number reads a big-endian integer of up to seven bytes.
func number(s string) (n int64) {
	for i := range len(s) {
		n = n<<8 | int64(s[i])
	}
	return n
}
