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
	stillInDoubt := g.payAll()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.timer = nil
	maps.DeleteFunc(g.rules, func(_ uint64, r *rule) bool { return r.bytes == 0 })
	if stillInDoubt || g.again || len(g.accounts) > 0 {
		g.scheduleLocked(pause + time.Duration(len(g.accounts))*pausePerAccount)
	}
}

// payAll is one round: it asks about the ops in doubt, and then pays each account that has none.
func (g *Ledger) payAll() (stillInDoubt bool) {
	g.paying.Lock()
	defer g.paying.Unlock()
	g.mu.Lock()
	g.again = false
	accounts := slices.Collect(maps.Values(g.accounts))
	g.mu.Unlock()

	stillInDoubt = g.redis.Recover()
	var paying sync.WaitGroup
	for part := range slices.Chunk(accounts, len(accounts)/payers+1) {
		paying.Go(func() {
			for _, a := range part {
				g.pay(a)
			}
		})
	}
	paying.Wait()
	return stillInDoubt
}

// pay sends one account to Redis. The account stays open meanwhile, so it keeps its room.
func (g *Ledger) pay(a *Account) {
	op, due := g.withdraw(a)
	if !due {
		return
	}
	unanswered, err := g.redis.DoAt(context.Background(), algo.Settle, a.id.key, &op)
	if err == nil && op.Kind == algo.Quota {
		g.local.RememberPayment(a.local, &op)
	}
	inDoubt := len(unanswered) > 0 && op.Kind == algo.Quota

	g.mu.Lock()
	close(a.payment)
	a.payment = nil
	if err == nil {
		a.landed(op.At)
	} else {
		a.add(op.Cost)
	}
	if inDoubt {
		a.holds++
	}
	if a.amount == 0 && a.holds == 0 {
		g.removeLocked(a)
	}
	g.mu.Unlock()
	if inDoubt {
		g.cancelIfApplied(a, op.Cost, &unanswered[0])
	}
}

// withdraw empties an account into a Settle op, unless there is nothing to pay now.
func (g *Ledger) withdraw(a *Account) (op algo.Op, due bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.accounts[a.id] != a || a.holds > 0 || a.payment != nil {
		return op, false
	}
	if a.amount == 0 || g.redis.Now() >= a.id.ends+a.spec.KeepFor() {
		g.removeLocked(a)
		return op, false
	}
	op = algo.Op{Spec: a.spec, Cost: a.amount, Lease: a.id.lease}
	op.At, op.Aux = a.openedAt, a.id.ends
	if a.amount < 0 {
		op.At = max(a.openedAt, a.landedAt)
	}
	a.amount = 0
	a.payment = make(chan struct{})
	return op, true
}

// Close pays what it can, for as long as Redis takes payments, and returns how many quotas' usage is lost.
// It gives a Redis that is failing up to patience to come back.
func (g *Ledger) Close(patience time.Duration) (lost int) {
	g.mu.Lock()
	g.closed = true
	if g.timer != nil {
		g.timer.Stop()
	}
	g.mu.Unlock()

	for giveUpAt := time.Now().Add(patience); ; {
		before := g.count()
		stillInDoubt := g.payAll()
		left := g.count()
		if left < before {
			giveUpAt = time.Now().Add(patience)
		}
		if (left == 0 && !stillInDoubt) || time.Now().After(giveUpAt) {
			break
		}
		time.Sleep(pause / 10)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.accounts {
		if a.spec.Kind == algo.Quota && (a.amount != 0 || a.holds > 0) {
			lost++
		}
	}
	return lost
}

func (g *Ledger) count() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.accounts)
}
