package redisstore

import (
	"sync"

	"github.com/headgate/headgate/core/internal/algo"
)

// terms say what is to be done with a request's ops.
type terms struct {
	mode  algo.Mode
	sweep bool // in place of settling, close a gap in a sliding log
	// sweepAgain is set after a sweep that failed. That may have moved the gap on, so this one does not stop for lack of one.
	sweepAgain bool
	solo       bool // one key to a run: no receipt, and none beside the counter
	// about is set in a request that has no ops, and asks what became of that run.
	about *run
}

// request is the ops of one call that go to Redis together. It holds copies, so nothing in it
// points to a caller's memory, and a caller can leave at any time.
//
// It is queued, and then dropped if its caller leaves, failed if it cannot be sent, or else packed into a run.
// A packed request becomes answered, failed, or unknown if it may have run and nothing can tell.
//
// Whoever concludes its run writes the outcomes. Others read them only once it is answered.
type request struct {
	terms
	ops    []algo.Op
	keys   []Key
	gaps   []gap
	sweeps []<-chan struct{} // each is closed when one of the gaps is
	// leftEarly is set by a caller that left before the flight was over, while a sender may be using r.
	leftEarly bool

	mu       sync.Mutex
	state    requestState
	run      *run
	err      error    // may be set while it is still packed, if its reply was lost
	onFinish []func() // for a caller that has left
}

type requestState uint8

const (
	queued requestState = iota
	dropped
	packed
	answered
	failed
	unknown
)

// requests holds those that were answered in a flight that is over. All others are left to the collector.
var requests = sync.Pool{New: func() any { return new(request) }}

// newRequest copies the ops and keys at the given indexes.
func newRequest(t terms, indexes []int, ops []algo.Op, keys []Key) *request {
	r := requests.Get().(*request)
	r.terms = t
	for at, i := range indexes {
		r.keys = append(r.keys, keys[i])
		r.ops = append(r.ops, algo.Op{})
		own, op := &r.ops[at], &ops[i]
		own.Spec, own.Cost, own.Lease, own.State = op.Spec, op.Cost, op.Lease, op.State
		own.OnCharge = op.OnCharge
	}
	return r
}

// recycle ends the use of a request that was answered.
func (r *request) recycle() {
	if r.leftEarly {
		return
	}
	*r = request{ops: r.ops[:0], keys: r.keys[:0]}
	requests.Put(r)
}

// work is about how long r takes Redis, where deciding on a string takes 1.
func (r *request) work() int {
	if r.sweep {
		return runWork
	}
	work := 0
	for i := range r.ops {
		switch op := &r.ops[i]; {
		case op.Kind == algo.InFlight:
			work += 2 + int(min(max(op.Cost, -op.Cost), algo.MaxSlots))
		case op.Kind == algo.Log && op.Cost < 0:
			work += nearEntries / 2
		case op.Kind == algo.Log || r.script() == settleScript:
			work += 3
		default:
			work++
		}
	}
	return max(work, 1)
}

// leave ends the caller's wait, and returns nil if r was answered. waitErr is why the wait ended early, if it did.
func (r *request) leave(waitErr error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == queued {
		r.state = dropped
	}
	if r.state == answered || r.err != nil {
		return r.err
	}
	return waitErr
}

// setError gives the caller a cause, while r's fate is still to be found out.
func (r *request) setError(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == packed {
		r.err = err
	}
}

// finish puts r in its last state.
func (r *request) finish(state requestState, err error) {
	r.mu.Lock()
	r.state = state
	r.err = err
	callbacks := r.onFinish
	r.mu.Unlock()
	for _, callback := range callbacks {
		callback()
	}
}
