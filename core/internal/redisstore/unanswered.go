package redisstore

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/headgate/headgate/core/internal/algo"
)

// askers is how many receipts are asked about at a time, which is enough to share round trips.
const askers = 128

// Unanswered is an op that was sent, and may have been applied although its caller has no answer.
type Unanswered struct {
	Op      int // its index in the call
	request *request
	at      int // its index in the request
}

// Fate is what became of an Unanswered op.
type Fate uint8

// The fates.
const (
	NotApplied Fate = iota
	Applied
	Unknowable // it had no receipt, or that has expired
)

// Then calls f once the op's fate is known: from a late reply, or from its receipt, which [Store.Recover]
// asks for. If the op was applied, f gets its outcome. f may run at once or on a sender's goroutine, and must not block.
func (u Unanswered) Then(f func(Fate, algo.Outcome)) {
	r := u.request
	tell := func() {
		switch {
		case r.state == unknown:
			f(Unknowable, algo.Outcome{})
		case r.state == answered && r.ops[u.at].Charged:
			f(Applied, r.ops[u.at].Outcome)
		default:
			f(NotApplied, algo.Outcome{})
		}
	}
	r.mu.Lock()
	waiting := r.state == packed
	if waiting {
		r.onFinish = append(r.onFinish, tell)
	}
	r.mu.Unlock()
	if !waiting {
		tell()
	}
}

// unansweredOps returns the ops of a request whose caller has left, unless it surely changed nothing.
func (s *Store) unansweredOps(r *request, indexes []int) []Unanswered {
	r.mu.Lock()
	state, sent := r.state, r.run
	r.mu.Unlock()
	if !r.writes() || state == dropped || state == failed {
		return nil
	}
	s.doubts.add(sent)
	if s.cfg.OnDoubt != nil {
		s.cfg.OnDoubt()
	}
	ops := make([]Unanswered, len(indexes))
	for at, i := range indexes {
		ops[at] = Unanswered{Op: i, request: r, at: at}
	}
	return ops
}

// doubts is the runs that some caller has left before they were concluded.
type doubts struct {
	mu   sync.Mutex
	runs map[*run]struct{}
}

func (d *doubts) add(r *run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.runs == nil {
		d.runs = map[*run]struct{}{}
	}
	d.runs[r] = struct{}{}
}

// prune forgets the runs that have been concluded, and returns the others.
func (d *doubts) prune() []*run {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.runs, func(r *run, _ struct{}) bool { return r.isConcluded() })
	return slices.Collect(maps.Keys(d.runs))
}

// Recover asks Redis what became of the Unanswered ops, and reports whether any is still in doubt.
// It must be called, again and again, for as long as one is.
func (s *Store) Recover() (stillInDoubt bool) {
	runs := s.doubts.prune()
	var asking sync.WaitGroup
	for part := range slices.Chunk(runs, len(runs)/askers+1) {
		asking.Go(func() {
			for _, doubted := range part {
				if doubted.markAsked() {
					r := &request{terms: terms{about: doubted}}
					// After a failure the run is still open, and is asked about next time.
					_, _ = s.nodeFor(doubted.counters[0].key).submit(context.Background(), r, s.patience)
				}
			}
		})
	}
	asking.Wait()
	return len(s.doubts.prune()) > 0
}
