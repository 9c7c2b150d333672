package redisstore

import (
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// runWork bounds how long one run holds Redis, and keeps the wire's indexes within a byte.
const runWork = 250

// run is one execution of a script, for the requests of a flight whose keys may go together.
//
// It is open, and then concluded once: by its sender, or by another that fetched its receipt. It stays open after
// its sender has given up only if it may have run and has a receipt.
//
// mu guards the fields below it and, while the run is open, its requests' outcomes and its counters' bounds.
// Only its sender writes the receipt, and so reads that without mu. A request's lock is never taken while mu is held.
type run struct {
	// These are fixed once the flight is packed.
	script scriptKind
	*contents
	work               int
	ordinal            int  // among the flight's runs for this script and group of keys
	oneKey             bool // as in terms
	writes             bool
	hasQuota, hasSlots bool

	// Only its sender uses these.
	cmd        *redis.Cmd // the latest attempt's
	sendSource bool       // Redis may lack the script
	mayHaveRun bool       // it writes, and some attempt got no clear reply
	untimelyAt int64      // Redis's time at the latest attempt that was untimely

	mu           sync.Mutex
	receipt      receipt
	receiptAsked bool
	concluded    bool
}

// contents are the bulk of a run. They are used again, since collecting them would add a tenth to each decision.
type contents struct {
	requests  []*request
	counters  []counter
	counterOf []uint8 // for each op of each request in turn, its index in counters
}

// counter is a key of a run. In the script that decides, each key is there once, under one spec.
// In the script that changes, each op has its own.
type counter struct {
	key     string
	spec    *algo.Spec
	amount  int64       // all the costs that are to be charged to it
	joint   bool        // some request has other counters too
	state   algo.State  // while the reply is replayed
	bounds  algo.Bounds // a quota's present period
	nextEnd int64       // of the period after that
	// previous and block are the keys beside it, or empty if the run does without.
	previous, block string
}

var spareContents = sync.Pool{New: func() any { return new(contents) }}

func newRun(script scriptKind) *run {
	return &run{script: script, contents: spareContents.Get().(*contents)}
}

// conclude ends r's requests with a reply, unless r is concluded already. It fails if the reply is malformed.
func (r *run) conclude(reply reply, s *Store) (err error) {
	r.mu.Lock()
	if r.concluded {
		r.mu.Unlock()
		return nil
	}
	r.concluded = true
	state, cause := answered, error(nil)
	switch {
	case reply.status == statusDone:
		if err = r.replay(reply); err != nil {
			state, cause = unknowable, err
		}
	case reply.status == statusLacksKey:
		state, cause = failed, errMigrating
	case r.receipt.isKept(): // it was cancelled before it had run
		state, cause = failed, errResubmit
	default:
		state, cause = unknowable, errReceiptExpired
	}
	r.mu.Unlock()

	for _, request := range r.requests {
		if state == answered {
			s.startSweeps(request)
		}
		request.finish(state, cause)
	}
	return err
}

// fail is how r's sender gives up on it. The callers get err.
func (r *run) fail(err error) {
	r.mu.Lock()
	if r.concluded {
		r.mu.Unlock()
		return
	}
	staysOpen := r.mayHaveRun && r.receipt.exists()
	r.concluded = !staysOpen
	r.mu.Unlock()

	for _, request := range r.requests {
		switch {
		case staysOpen:
			request.setError(err)
		case r.mayHaveRun:
			request.finish(unknowable, err)
		default:
			request.finish(failed, err)
		}
	}
}

func (r *run) isConcluded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.concluded
}

// markAsked notes that r's receipt is about to be asked for. It reports false if there is none, or no need.
func (r *run) markAsked() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.concluded || !r.receipt.exists() {
		return false
	}
	r.receiptAsked = true
	return true
}

// isDoneWith reports, once its sender has finished, whether nothing that is still on its way can touch r or its receipt.
func (r *run) isDoneWith() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.receiptAsked && !r.mayHaveRun
}

// recycle ends the use of a run that is done with.
func (r *run) recycle() {
	c := r.contents
	r.contents = nil
	clear(c.requests)
	*c = contents{requests: c.requests[:0], counters: c.counters[:0], counterOf: c.counterOf[:0]}
	spareContents.Put(c)
}
