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

// replay fills in the outcomes of r's requests.
func (r *run) replay(from reply) error {
	body := reader{rest: from.body}
	switch r.script {
	case decideScript:
		r.replayDecisions(&body, from.now)
	case settleScript:
		r.readChanges(&body, from.now)
	case cancelScript:
		return nil
	}
	if body.short || body.rest != "" {
		return errMalformed
	}
	return nil
}

// replayDecisions starts from the states that the script found, and takes the steps that it took.
func (r *run) replayDecisions(body *reader, now int64) {
	for i := range r.counters {
		r.counters[i].state = body.state()
	}
	places := r.places
	for _, request := range r.requests {
		ops := request.ops
		for i := range ops {
			op, c := &ops[i], &r.counters[places[i]]
			op.State, op.Now, op.Bounds = c.state, now, c.bounds
			if !op.Kind.IsSortedSet() {
				op.Advance()
			}
		}
		algo.Decide(ops, request.mode == algo.Take)
		for i := range ops {
			op := &ops[i]
			if op.Kind == algo.Log && op.Cost <= op.Cap && op.Used+op.Cost > op.Cap {
				op.Leaving = body.number()
			}
			if op.Charged && op.Kind == algo.Log {
				op.Aux += op.Cost // its running total
			}
			if op.Charged {
				r.counters[places[i]].state = op.State
			}
		}
		places = places[len(ops):]
	}
}

// readChanges reads the reply of lua/settle.lua.
func (r *run) readChanges(body *reader, now int64) {
	for _, request := range r.requests {
		for i := range request.ops {
			op := &request.ops[i]
			var n [4]int64
			for j := range n {
				n[j] = body.number()
			}
			op.Outcome = algo.Outcome{Now: now, Charged: true}
			op.At = now
			if !op.Kind.IsSortedSet() {
				op.Start, op.Used, op.Aux = now, n[0], n[1]
			} else if n[1] > 0 {
				request.gaps = append(request.gaps, gap{op: i, at: n[0], entriesAfter: n[1]})
			}
			switch {
			case request.mode == algo.Usage:
				op.Previous = algo.PeriodUse{Used: n[2], End: n[3]}
			case op.Cost < 0:
				op.Changed = -n[2]
			default:
				op.Changed = n[2]
			}
		}
	}
}

// reader takes values off the front of a reply. If one is missing it gives zeros, and sets short.
type reader struct {
	rest  string
	short bool
}

func (r *reader) take(size int) string {
	if len(r.rest) < size {
		r.short = true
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
		r.short = true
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
