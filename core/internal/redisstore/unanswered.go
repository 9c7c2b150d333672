package redisstore

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
)

// fetchers is how many receipts are fetched at a time, which is enough to share round trips.
const fetchers = 128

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

// Then calls f once the op's fate is known, from a late reply or from [Store.ResolveUnanswered]. If the op was
// applied, f gets its outcome. f may run at once or on a sender's goroutine, and must not block.
func (u Unanswered) Then(f func(Fate, algo.Outcome)) {
	r := u.request
	tell := func() {
		switch {
		case r.state == unknowable:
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
// indexes are their places in the call.
func (s *Store) unansweredOps(r *request, indexes []int) []Unanswered {
	r.mu.Lock()
	state, sent := r.state, r.run
	r.mu.Unlock()
	if !r.writes() || state == failed {
		return nil
	}
	s.unanswered.add(sent)
	if s.cfg.OnUnanswered != nil {
		s.cfg.OnUnanswered()
	}
	ops := make([]Unanswered, len(indexes))
	for at, i := range indexes {
		ops[at] = Unanswered{Op: i, request: r, at: at}
	}
	return ops
}

// AnyUnanswered reports whether the fate of some op is still to be found out. It does no I/O.
func (s *Store) AnyUnanswered() bool { return len(s.unanswered.stillOpen()) > 0 }

// ResolveUnanswered asks Redis what became of the Unanswered ops. Those that have not been applied yet now never will be.
// The ledger calls it, again and again, for as long as AnyUnanswered reports true.
func (s *Store) ResolveUnanswered() {
	background.ForEach(s.unanswered.stillOpen(), fetchers, func(sent *run) {
		if sent.markAsked() {
			question := &request{terms: terms{receiptOf: sent}}
			// After a failure the run is still open, and is asked about next time.
			_, _ = s.nodeFor(sent.counters[0].key).submit(context.Background(), question, s.patience)
		}
	})
}

// runSet is the runs that some caller has left. Its lock is taken before a run's.
type runSet struct {
	mu   sync.Mutex
	runs map[*run]struct{}
}

func (set *runSet) add(r *run) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.runs == nil {
		set.runs = map[*run]struct{}{}
	}
	set.runs[r] = struct{}{}
}

// stillOpen forgets the runs that have been concluded, and returns the others.
func (set *runSet) stillOpen() []*run {
	set.mu.Lock()
	defer set.mu.Unlock()
	maps.DeleteFunc(set.runs, func(r *run, _ struct{}) bool { return r.isConcluded() })
	return slices.Collect(maps.Keys(set.runs))
}
