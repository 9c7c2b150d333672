package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	// maxWork bounds how long a batch holds Redis, and keeps the wire's indexes within a byte.
	maxWork = 250
	// worthSending is the work at which a batch's fixed cost no longer matters.
	worthSending = 48
)

// batch is the calls that leave together. They share one deadline and one
// channel, so that a call costs no timer. It holds copies: nothing in it points
// to a caller's memory.
type batch struct {
	born, deadline time.Duration
	done           chan struct{}
	refs           atomic.Int32 // the lane's, and one for each caller

	// The lane's lock guards these. Once sent, ops and requests are the worker's
	// until done closes; if that is for a timeout, until it sets returned.
	ops      []algo.Op
	keys     []counter
	requests []request
	work     int
	backlog  bool // it was queued behind a full batch
	probe    bool // it tests whether Redis is back
	sent     bool
	finished bool
	returned bool
	err      error
}

// request is one caller's part of a batch.
type request struct {
	mode     algo.Mode
	from, to int // its ops
	solo     bool
	gone     bool // the caller left before it was sent
	err      error
	unsure   *receipt // set if it failed but may have run
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch(born, timeout time.Duration) *batch {
	b := batches.Get().(*batch)
	*b = batch{
		born: born, deadline: born + timeout, done: make(chan struct{}),
		ops: b.ops[:0], keys: b.keys[:0], requests: b.requests[:0],
	}
	b.refs.Store(1)
	return b
}

func (b *batch) release() {
	if b.refs.Add(-1) == 0 {
		batches.Put(b)
	}
}

func (b *batch) add(j job, ops []algo.Op, keys []counter, work int) (index int) {
	from := len(b.ops)
	for i := range ops {
		op := &ops[i]
		b.ops = append(b.ops, algo.Op{})
		own := &b.ops[from+i]
		own.Spec, own.Cost, own.Lease, own.State = op.Spec, op.Cost, op.Lease, op.State
	}
	b.keys = append(b.keys, keys...)
	b.requests = append(b.requests, request{mode: j.mode, from: from, to: len(b.ops), solo: j.solo})
	b.work += work
	return len(b.requests) - 1
}

// weigh is the work that ops are for Redis, in string counters.
func weigh(ops []algo.Op) (work int) {
	for i := range ops {
		work++
		if op := &ops[i]; op.Kind == algo.InFlight {
			work += 1 + int(max(op.Cost, -op.Cost))
		} else if op.Kind == algo.Log {
			work += 2
		}
	}
	return work
}

// batchContext ends with its batch, without a timer of its own.
type batchContext struct {
	context.Context
	done     <-chan struct{}
	deadline time.Time
}

func (c batchContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c batchContext) Done() <-chan struct{}       { return c.done }

func (c batchContext) Err() error {
	select {
	case <-c.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
