package core

import (
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
)

const (
	// restEvery is about how long another process waits for its turn at the slots.
	restEvery = time.Second
	// restFor is long enough for every waiting process to poll once.
	restFor = lastPoll + 10*time.Millisecond
	// maxRests bounds the memory. Forgetting them only puts off the next rest.
	maxRests = 4096
)

// rests share slots between processes. One whose slots pass straight from each of its calls to the next would keep them
// for ever. So once in every restEvery, its calls of Acquire leave a freed slot alone until the others have polled.
type rests struct {
	mu   sync.Mutex
	ends map[memstore.ID]time.Time // of each counter's last rest
}

// restIfDue is called before slots are freed, with the ops that took them.
func (l *Limiter) restIfDue(slots []algo.Op) {
	l.rests.mu.Lock()
	defer l.rests.mu.Unlock()
	if l.rests.ends == nil || len(l.rests.ends) >= maxRests {
		l.rests.ends = map[memstore.ID]time.Time{}
	}
	for i := range slots {
		id := l.local.Identify(&slots[i])
		switch last, known := l.rests.ends[id]; {
		case slots[i].Remaining() > 0: // it did not take the last slot, so nobody had to wait
		case !known:
			l.rests.ends[id] = time.Now()
		case time.Since(last) > restEvery:
			l.rests.ends[id] = time.Now().Add(restFor)
		}
	}
}

// restLeft returns how much longer the ops' slots are to be left alone.
func (l *Limiter) restLeft(ops []algo.Op) (left time.Duration) {
	for i := range ops {
		if ops[i].Kind == algo.InFlight {
			l.rests.mu.Lock()
			left = max(left, time.Until(l.rests.ends[l.local.Identify(&ops[i])]))
			l.rests.mu.Unlock()
		}
	}
	return left
}
