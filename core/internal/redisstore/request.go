package redisstore

import (
	"slices"
	"sync"

	"github.com/headgate/headgate/core/internal/algo"
)

// terms say what is to be done with a request's ops.
type terms struct {
	mode algo.Mode
	// oneKey gives the request a run of its own with a single key: no receipt, and none beside the counter.
	oneKey bool
	// sweep is actionSweep or actionSweepAgain in a request that closes a gap in a sliding log, and otherwise 0.
	sweep action
	// receiptOf is set in a request that has no ops, and asks what became of that run.
	receiptOf *run
}

// request is the ops of one call that go to Redis together. It holds copies, so nothing in it
// points to a caller's memory, and a caller can leave at any time.
//
//	queued ──> failed                 its caller left first, or it could not be sent
//	   └─────> packed ──> answered    by a reply, on time or late, or by a receipt
//	              ├─────> failed      it surely did not run
//	              └─────> unknowable  it may have run, and nothing can tell
//
// mu guards the fields below it, and the callbacks run after it is released.
// Whoever concludes its run writes the outcomes, gaps and sweeps. Others read them only once it is answered.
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
	packed
	answered
	failed
	unknowable
)

// spareRequests holds those that were answered in a flight that is over. All others are left to the collector.
var spareRequests = sync.Pool{New: func() any { return new(request) }}

// newRequest copies the ops and keys at the given indexes.
func newRequest(t terms, indexes []int, ops []algo.Op, keys []Key) *request {
	r := spareRequests.Get().(*request)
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
	spareRequests.Put(r)
}

func (r *request) script() scriptKind {
	switch {
	case r.receiptOf != nil:
		return cancelScript
	case r.mode == algo.Take || r.mode == algo.Peek:
		return decideScript
	default:
		return changeScript
	}
}

// writes reports whether r may change a counter.
func (r *request) writes() bool {
	return r.receiptOf == nil && r.mode != algo.Peek && r.mode != algo.Usage
}

// stores reports whether r needs more of Redis than reading and removing.
func (r *request) stores() bool { return r.writes() && r.mode != algo.Reset }

func (r *request) writesSet() bool {
	return r.stores() && slices.ContainsFunc(r.ops, func(op algo.Op) bool { return op.Kind.IsSortedSet() })
}

// work is about how long r takes Redis, where deciding on a string takes 1.
func (r *request) work() int {
	if r.sweep != 0 {
		return runWork
	}
	work := 0
	for i := range r.ops {
		switch op := &r.ops[i]; {
		case op.Kind == algo.InFlight:
			work += 2 + int(min(max(op.Cost, -op.Cost), algo.MaxSlots)) // each slot is a member
		case op.Kind == algo.Log && op.Cost < 0:
			work += nearEntries / 2
		case op.Kind == algo.Log || r.script() == changeScript:
			work += 3 // a change has up to three keys, so this also keeps their indexes within a byte
		default:
			work++
		}
	}
	return max(work, 1)
}

// leave ends the caller's wait. It returns nil if r was answered, else r's own error, and failing that waitErr.
func (r *request) leave(waitErr error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == queued {
		r.state = failed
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

// failIf fails the requests that match, before they are packed, and reports whether there were any.
func failIf(requests []*request, err error, matches func(*request) bool) (found bool) {
	for _, r := range requests {
		if matches(r) {
			r.finish(failed, err)
			found = true
		}
	}
	return found
}

func failAll(requests []*request, err error) {
	failIf(requests, err, func(*request) bool { return true })
}
