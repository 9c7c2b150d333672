package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	// pause is the least time between two rounds of payments.
	pause = 200 * time.Millisecond
	// pausePerAccount keeps a long list from being gone through again and again while Redis is down.
	pausePerAccount = 5 * time.Microsecond
	// payers pay at the same time. They fill a run of the script, and leave the rest of each flight to decisions.
	payers = 128
)

// scheduleLocked sees to it that a round of payments follows.
func (g *Ledger) scheduleLocked(after time.Duration) {
	g.again = true
	if g.timer == nil && !g.closed {
		g.timer = time.AfterFunc(after, g.payAndRepeat)
	}
}

func (g *Ledger) payAndRepeat() {
	stillInDoubt := g.payAll(context.Background())
	g.mu.Lock()
	defer g.mu.Unlock()
	g.timer = nil
	if stillInDoubt || g.again || len(g.accounts) > 0 {
		g.scheduleLocked(pause + time.Duration(len(g.accounts))*pausePerAccount)
	}
}

// payAll is one round: it asks about the ops in doubt, and then pays each account that has none.
func (g *Ledger) payAll(ctx context.Context) (stillInDoubt bool) {
	g.paying.Lock()
	defer g.paying.Unlock()
	g.mu.Lock()
	g.again = false
	ids := slices.Collect(maps.Keys(g.accounts))
	g.mu.Unlock()

	stillInDoubt = g.redis.Recover(ctx)
	var paying sync.WaitGroup
	for part := range slices.Chunk(ids, len(ids)/payers+1) {
		paying.Go(func() {
			for _, id := range part {
				if ctx.Err() == nil {
					g.pay(id)
				}
			}
		})
	}
	paying.Wait()
	return stillInDoubt
}

// pay sends one account to Redis. If that fails, the amount is recorded again.
func (g *Ledger) pay(id accountID) {
	a, ok := g.withdraw(id)
	if !ok || a.amount == 0 {
		return
	}
	ops := []algo.Op{{Name: id.counter.Name, Key: id.counter.Key, Spec: a.spec, Cost: a.amount, Lease: id.lease}}
	op := &ops[0]
	if g.redis.Now(op) >= id.ends {
		return
	}
	op.At = id.ends - 1 // a refund is of a charge in this period
	unanswered, err := g.redis.Do(context.Background(), algo.Settle, ops)
	switch {
	case err == nil && op.Err == nil:
	case len(unanswered) > 0 && op.Kind == algo.Quota:
		g.record(id, op, a.amount, &unanswered[0])
	default:
		g.record(id, op, a.amount, nil)
	}
}

// withdraw removes an account and returns it, unless it is gone or in doubt.
func (g *Ledger) withdraw(id accountID) (a account, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	found := g.accounts[id]
	if found == nil || found.doubts > 0 {
		return a, false
	}
	g.removeLocked(id)
	return *found, true
}

// Close makes a last try, and returns how many quotas' usage is lost.
func (g *Ledger) Close(patience time.Duration) (lost int) {
	g.mu.Lock()
	g.closed = true
	if g.timer != nil {
		g.timer.Stop()
	}
	g.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	g.payAll(ctx)

	g.mu.Lock()
	defer g.mu.Unlock()
	for id := range g.accounts {
		if id.counter.Kind == algo.Quota {
			lost++
		}
	}
	return lost
}
