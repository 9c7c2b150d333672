package redisstore

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// action is what lua/change.lua does to a counter.
type action byte

const (
	actionOverrun action = iota + 1 // for slots, a renewal
	actionRefund                    // for slots, a release
	actionSweep
	// actionSweepAgain follows a sweep that failed. That may have moved the gap on, so this one does not stop for lack of one.
	actionSweepAgain
	actionAdd
	actionCredit
	actionReset
	actionBlock
	actionUnblock
	actionUsage
)

func (r *request) action(op *algo.Op) action {
	switch {
	case r.sweep != 0:
		return r.sweep
	case r.mode == algo.Settle && op.Cost < 0:
		return actionRefund
	case r.mode == algo.Settle:
		return actionOverrun
	case r.mode == algo.Adjust && op.Cost < 0:
		return actionCredit
	case r.mode == algo.Adjust:
		return actionAdd
	case r.mode == algo.Block:
		return actionBlock
	case r.mode == algo.Unblock:
		return actionUnblock
	case r.mode == algo.Usage:
		return actionUsage
	default:
		return actionReset
	}
}

// endOfTime is later than any deadline, and exact in Lua.
const endOfTime = 1 << 53

// timing tells a script when it may run, on the node's clock.
type timing struct {
	now      int64 // as far as we know; it picks each quota's period
	deadline int64
}

// command returns the command for one attempt at r. lua/start.lua describes its arguments.
func (r *run) command(ctx context.Context, scripts *scriptSet, t timing) *redis.Cmd {
	counters, receipt := r.counters, r.receipt
	if r.script == cancelScript {
		// With the same first key, it is routed to the same server as the run that it asks about.
		asked := r.requests[0].receiptOf
		counters, receipt = asked.counters[:1], asked.receipt
		t.deadline = endOfTime
	}
	args := make([]any, 3, 7+2*len(counters))
	args[0], args[1] = "evalsha", scripts[r.script].sha
	if r.sendSource {
		args[0], args[1] = "eval", scripts[r.script].source
	}
	for i := range counters {
		args = append(args, counters[i].key)
	}
	for i := range r.counters {
		if key := r.counters[i].previous; key != "" {
			args = append(args, key)
		}
		if key := r.counters[i].block; key != "" {
			args = append(args, key)
		}
	}
	if receipt.exists() {
		args = append(args, receipt.key)
	}
	args[2] = len(args) - 3 // how many keys
	args = append(args, r.encode(t))
	if receipt.exists() {
		args = append(args, receipt.id, strconv.FormatInt(receipt.ttl.Milliseconds(), 10))
		if r.mayHaveRun {
			args = append(args, "again")
		}
	}
	cmd := redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return cmd
}

// encode returns ARGV[1]. Lua has no calendar, so this works out each quota's period, and has the script run only within it.
func (r *run) encode(t timing) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	notBefore, notAfter := int64(0), t.deadline
	var periods algo.PeriodCache
	for i := range r.counters {
		if c := &r.counters[i]; c.spec.Calendar.Unit != 0 {
			c.bounds = periods.Bounds(c.spec.Calendar, t.now)
			c.nextEnd = periods.NextEnd()
			notBefore = max(notBefore, c.bounds.From)
			notAfter = min(notAfter, c.bounds.Until-1)
		}
	}

	b := make([]byte, 0, 320+20*len(r.counterOf)) // room for three specs, and for each op of a call
	b = appendNumbers(b, notBefore, max(notAfter, 0), t.now)
	b = append(b, byte(len(r.counters)))
	if r.script == decideScript {
		return r.appendCalls(r.appendCounters(b, t.now))
	}
	return r.appendChanges(b, t.now)
}

// appendCounters describes each stretch of counters that are alike once, as lua/short.lua reads them.
func (r *run) appendCounters(b []byte, now int64) []byte {
	countAt := 0
	for i := range r.counters {
		c := &r.counters[i]
		if i > 0 {
			before := &r.counters[i-1]
			if c.amount == before.amount && c.joint == before.joint && *c.spec == *before.spec {
				b[countAt]++
				continue
			}
		}
		countAt = len(b)
		b = append(b, 1, flag(c.joint))
		b = appendNumbers(b, c.amount)
		b = c.appendSpec(b, now)
	}
	return b
}

// appendCalls describes the requests as lua/judge.lua reads them.
func (r *run) appendCalls(b []byte) []byte {
	counterOf := r.counterOf
	for _, request := range r.requests {
		b = append(b, byte(len(request.ops)), flag(request.mode == algo.Peek))
		for i := range request.ops {
			op := &request.ops[i]
			b = append(b, counterOf[i]+1, flag(op.Shadow)) // Lua counts from 1
			b = appendNumbers(b, op.Cost)
			b = binary.BigEndian.AppendUint64(b, op.Lease)
		}
		counterOf = counterOf[len(request.ops):]
	}
	return b
}

// appendChanges describes the requests as lua/change.lua reads them.
func (r *run) appendChanges(b []byte, now int64) []byte {
	counters, lastKey := r.counters, len(r.counters)
	placeOf := func(sideKey string) byte {
		if sideKey == "" {
			return 0
		}
		lastKey++
		return byte(lastKey)
	}
	for _, request := range r.requests {
		for i := range request.ops {
			op := &request.ops[i]
			b = append(b, byte(request.action(op)))
			b = appendNumbers(b, max(op.Cost, -op.Cost), op.At, op.Used, op.Aux)
			b = binary.BigEndian.AppendUint64(b, op.Lease)
			b = append(b, placeOf(counters[i].previous), placeOf(counters[i].block))
			b = counters[i].appendSpec(b, now)
		}
		counters = counters[len(request.ops):]
	}
	return b
}

// appendSpec describes c's limit as lua/short.lua reads it.
func (c *counter) appendSpec(b []byte, now int64) []byte {
	sp := c.spec
	room := sp.Cap
	if sp.Kind == algo.Bucket {
		room = min(sp.N, sp.Cap) // if its rate is lowered, its TTL still covers the refill of N tokens
	}
	if sp.Lockout > 0 {
		room = max(min(room, sp.Cap-1), 0)
	}
	b = append(b, byte(sp.Kind))
	return appendNumbers(b, sp.N, sp.Period, c.bounds.From, c.bounds.Until, c.nextEnd, renewEvery(sp), c.ttl(now)/1000, room, sp.Cap, sp.Lockout)
}

// renewEvery is how often a key's TTL is renewed. Between renewals a counter is written in place, which
// costs Redis a third of the time and replicates as fewer bytes. Longer gaps would keep an unused bucket's key for longer.
func renewEvery(sp *algo.Spec) int64 {
	const renewalsPerPeriod, longestGap = 8, 60 * algo.Second
	return max(min(sp.Period/renewalsPerPeriod, longestGap), 1)
}

// ttl is how long a key lives after a renewal, in microseconds, overruns and lockouts aside.
func (c *counter) ttl(now int64) int64 {
	const rounding = 2000 // to milliseconds, by us and by Redis
	switch sp := c.spec; sp.Kind {
	case algo.Bucket:
		return max(sp.Period, sp.FillTime()) + renewEvery(sp) + rounding
	case algo.Sliding:
		return 2*sp.Period + rounding
	case algo.Quota:
		return max(c.bounds.Until-now, 0) + sp.KeepFor()
	case algo.InFlight:
		return algo.LeaseTime
	default:
		return sp.Period + rounding
	}
}

// appendNumbers appends seven bytes for each number.
func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, uint64(n)<<8)
		b = b[:len(b)-1]
	}
	return b
}

func flag(on bool) byte {
	if on {
		return 1
	}
	return 0
}
