package redisstore

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// LeaseTTL is how long an InFlight slot outlives its last renewal.
const LeaseTTL = 10 * time.Second

var errReply = errors.New("the script's reply is malformed")

// header tells the script when it may run, on the node's clock.
type header struct {
	now        int64 // our estimate, which picks each quota's period
	deadline   int64
	testClock  int64
	forceWrite bool
	busy       bool
	serial     uint64
}

func appendDoubles(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func flag(on bool) byte {
	if on {
		return 1
	}
	return 0
}

// encode returns ARGV[1], as lua/batch.lua describes it.
func (c *call) encode(h header) []byte {
	b := make([]byte, 0, 40+96*len(c.specs)+4*len(c.steps))
	notBefore, notAfter := int64(0), h.deadline
	b = appendDoubles(binary.BigEndian.AppendUint64(b, h.serial), 0, 0, h.testClock)
	b = append(b, byte(len(c.keys)), flag(h.forceWrite), flag(c.checkRights), 0, 0)
	headerEnd := len(b)
	for i, s := range c.specs {
		op := s.op
		c.specs[i].at = uint16(len(b) + 1) // Lua counts from 1
		var from, until int64
		if op.Kind == algo.Quota {
			from, until = op.Calendar.Bounds(h.now)
			c.specs[i].bounds = algo.Bounds{From: from, Until: until}
			notBefore, notAfter = max(notBefore, from), min(notAfter, until-1)
		}
		b = append(b, byte(s.mode), byte(op.Kind), flag(op.Shadow))
		b = append(appendDoubles(b, op.N, op.Cap, op.Period, op.Cost, op.Lockout, tick(op)*int64(flag(h.busy))), 0)
		digits := len(b)
		b = strconv.AppendInt(b, ttl(op, until-h.now)/1000, 10)
		b[digits-1] = byte(len(b) - digits)
		if op.Kind == algo.Quota {
			b = appendDoubles(b, from, until)
		}
		if op.Kind == algo.InFlight {
			b = binary.BigEndian.AppendUint64(b, op.Lease)
		}
		if s.mode == algo.Settle {
			b = appendDoubles(b, op.At, op.Used, op.Aux)
		}
	}
	binary.BigEndian.PutUint16(b[headerEnd-2:], uint16(len(b)+1))
	for _, s := range c.steps {
		b = binary.BigEndian.AppendUint16(append(b, s.key+1, s.count), c.specs[s.spec].at)
	}
	appendDoubles(b[:8], notBefore, notAfter)
	return b
}

// tick is how long a busy lane goes without renewing a key's TTL.
func tick(op *algo.Op) int64 { return min(op.Period/8, 60*algo.Second) }

// ttl is how long a key lives after a write, in microseconds, debt and lockouts aside.
func ttl(op *algo.Op, periodLeft int64) int64 {
	const slack = 2000 // for rounding to milliseconds
	switch op.Kind {
	case algo.Bucket:
		return max(op.Period, op.FillTime()) + tick(op) + slack
	case algo.Sliding:
		return 2*op.Period + slack
	case algo.Quota:
		return periodLeft + op.Period // a new schedule may overlap the period that ended
	case algo.InFlight:
		return LeaseTTL.Microseconds()
	default:
		return op.Period + slack
	}
}

// number reads a big-endian integer of up to seven bytes.
func number(s string) (n int64) {
	for i := range len(s) {
		n = n<<8 | int64(s[i])
	}
	return n
}

// readState takes one state, as lua/state.lua stores it, off the front of s.
func readState(s string) (state algo.State, rest string, ok bool) {
	const plain, locked, size = 1, 129, 28
	if len(s) < size {
		return state, s, false
	}
	state.At, state.Used, state.Aux = number(s[1:8]), number(s[14:21]), number(s[21:28])
	state.Start = state.At - number(s[8:14])
	if s[0] == locked && len(s) >= size+7 {
		state.Lock = number(s[size : size+7])
		return state, s[size+7:], true
	}
	return state, s[size:], s[0] == plain
}

// readHeader returns whether the script ran, its clock, and the states.
func readHeader(reply string) (ran bool, now int64, states string, err error) {
	if len(reply) < 16 || reply[8] > 1 {
		return false, 0, "", errReply
	}
	return reply[8] == 1, number(reply[9:16]), reply[16:], nil
}

// replay fills in the outcomes of c's requests by taking, from the states that
// the script found, the same steps that it took.
func (c *call) replay(b *batch, now int64, states string) error {
	for next := 0; next < len(c.steps); {
		first := c.steps[next].first
		r := &b.requests[c.requests[first]]
		ops := b.ops[r.from:r.to]
		steps := c.steps[next:]
		next += len(ops)
		if r.mode > algo.Peek {
			continue
		}
		for i := range ops {
			op, ok := &ops[i], false
			if op.State, states, ok = readState(states); !ok {
				return errReply
			}
			if op.Now, op.Bounds = now, c.specs[steps[i].spec].bounds; op.Kind < algo.Log {
				op.Advance()
			}
		}
		algo.Decide(ops, r.mode == algo.Take)
		for at := c.follower[first]; at != 0; at = c.follower[at] {
			before := &ops[0]
			r = &b.requests[c.requests[at]]
			ops = b.ops[r.from:r.to]
			ops[0].Outcome = before.Outcome
			algo.Decide(ops, r.mode == algo.Take)
		}
	}
	if states != "" {
		return errReply
	}
	return nil
}
