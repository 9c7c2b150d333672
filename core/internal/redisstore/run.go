package redisstore

import (
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// runWork bounds how long one run holds Redis, and keeps the wire's indexes within a byte.
const runWork = 250

// run is one execution of a script, for the requests of a flight whose keys may go together.
//
// It is concluded once: by its sender, or by another that fetched its receipt. Until then mu guards
// the requests' outcomes and the counters' bounds. A request's lock is never taken while mu is held.
type run struct {
	script scriptKind
	*contents
	work    int
	ordinal int  // among the flight's runs for this group of keys
	solo    bool // it may have no receipt
	writes  bool
	quota   bool
	slots   bool

	// Only its sender uses these.
	cmd        *redis.Cmd
	sendSource bool  // Redis may lack the script
	mayHaveRun bool  // some attempt got no clear reply
	serverTime int64 // as of an attempt that was untimely

	mu        sync.Mutex
	receipt   receipt
	asked     bool
	concluded bool
}

// contents are the bulk of a run. They are used again, since collecting them would add a tenth to each decision.
type contents struct {
	requests []*request
	counters []counter
	places   []uint8 // for each op of each request, its index in counters
}

var spareContents = sync.Pool{New: func() any { return new(contents) }}

func newRun(script scriptKind) *run {
	return &run{script: script, contents: spareContents.Get().(*contents)}
}

// recycle ends the use of a run that is done with.
func (r *run) recycle() {
	c := r.contents
	r.contents = nil
	clear(c.requests)
	*c = contents{requests: c.requests[:0], counters: c.counters[:0], places: c.places[:0]}
	spareContents.Put(c)
}

// receipt is where a run leaves its reply. With it the run can be sent again and be applied
// once, and a reply that was lost can be fetched. The zero receipt is none.
type receipt struct {
	key     string
	id      string
	ttl     time.Duration
	expires time.Time // at the earliest
}

// counter is a key of a run. In the script that decides, each key is there once, under one spec.
type counter struct {
	key     string
	spec    *algo.Spec
	amount  int64      // all the costs that are to be charged to it
	joint   bool       // some request has other counters too
	state   algo.State // while its calls are replayed
	bounds  algo.Bounds
	nextEnd int64 // of the period after bounds
	// previous and block are the keys beside it, or empty if the run does without.
	previous, block string
}

func (r *run) isConcluded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.concluded
}

// markAsked reports whether r has a receipt that is worth asking for.
func (r *run) markAsked() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.concluded || r.receipt.key == "" {
		return false
	}
	r.asked = true
	return true
}

// isDoneWith reports, once its sender has finished, whether nothing that is still on its way can touch r or its receipt.
func (r *run) isDoneWith() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.asked && !r.mayHaveRun
}

// conclude ends r's requests with a reply, unless r is concluded already. It fails if the reply is malformed.
func (r *run) conclude(reply reply, s *Store) (err error) {
	r.mu.Lock()
	first := !r.concluded
	r.concluded = true
	state, cause := answered, error(nil)
	switch {
	case !first:
	case reply.status == statusDone:
		if err = r.replay(reply); err != nil {
			state, cause = unknown, err
		}
	case reply.status == statusLacksKey:
		state, cause = failed, errMigrating
	case time.Now().Before(r.receipt.expires):
		state, cause = failed, errAgain
	default:
		state, cause = unknown, errReceiptExpired
	}
	r.mu.Unlock()
	if !first {
		return nil
	}
	if r.script == settleScript && state == answered {
		for _, request := range r.requests {
			s.startSweeps(request)
		}
	}
	r.finishRequests(state, cause)
	return err
}

// fail ends r's requests with err. If r may have run and has a receipt, it stays open for that to be fetched.
func (r *run) fail(err error) {
	r.mu.Lock()
	wasOpen := !r.concluded
	staysOpen := wasOpen && r.mayHaveRun && r.receipt.key != ""
	r.concluded = !staysOpen
	r.mu.Unlock()
	switch {
	case staysOpen:
		for _, request := range r.requests {
			request.setError(err)
		}
	case wasOpen && r.mayHaveRun:
		r.finishRequests(unknown, err)
	case wasOpen:
		r.finishRequests(failed, err)
	}
}

func (r *run) finishRequests(state requestState, err error) {
	for _, request := range r.requests {
		request.finish(state, err)
	}
}
