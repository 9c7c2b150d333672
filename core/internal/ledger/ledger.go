// Package ledger holds what this process owes to Redis, and pays it once Redis is back: the usage
// of quotas, and slots that could not be freed. Other limits are soon forgotten; a month's quota is not.
//
// There is one account for each counter and period, with one net amount. An account is not paid
// while some op of it is in doubt, so that Redis never holds an amount twice, even for a moment.
package ledger

import (
	"math"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// accountSize is about the bytes that an account takes, besides its name and key.
const accountSize = 300

// Ledger is safe for concurrent use.
type Ledger struct {
	redis  *redisstore.Store
	budget int // bytes

	// paying is held for a round of payments. It is taken before mu.
	paying sync.Mutex

	mu       sync.Mutex
	accounts map[accountID]*account
	size     int
	timer    *time.Timer // set while a round is due or under way
	again    bool        // something has come up since the last round began
	closed   bool
}

// accountID names a quota's period, or a lease of slots.
type accountID struct {
	counter algo.CounterID
	lease   uint64
	// ends is when the period or the lease is over, on Redis's clock.
	ends int64
}

func (id *accountID) size() int { return accountSize + len(id.counter.Name) + len(id.counter.Key) }

type account struct {
	spec   algo.Spec // the real limit, as last seen
	amount int64     // negative for a refund
	doubts int       // ops whose fate is still to be known
}

// New returns a ledger with room for about maxAccounts.
func New(redis *redisstore.Store, maxAccounts int) *Ledger {
	budget := min(maxAccounts, math.MaxInt/accountSize) * accountSize
	return &Ledger{redis: redis, budget: budget, accounts: map[accountID]*account{}}
}

// periodOf returns the account of op's quota for the period that holds at.
func periodOf(op *algo.Op, at int64) accountID {
	_, ends := op.Calendar.Bounds(at)
	return accountID{counter: op.Counter(), ends: ends}
}

// HasRoom reports whether usage of op's quota can be recorded.
func (g *Ledger) HasRoom(op *algo.Op) bool {
	id := periodOf(op, g.redis.Now(op))
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.accounts[id] != nil || g.size+id.size() <= g.budget
}

// Take records a quota's op that was decided without Redis. doubt is set if Redis may have charged it all the same.
func (g *Ledger) Take(op *algo.Op, admitted bool, doubt *redisstore.Unanswered) {
	if !admitted && doubt == nil {
		return
	}
	var amount int64
	if admitted {
		amount = op.Cost
	}
	own := op.Clone()
	g.record(periodOf(&own, g.redis.Now(op)), &own, amount, doubt)
}

// Correct records a quota's Settle op that Redis has missed. It belongs to the period of the charge that it corrects.
func (g *Ledger) Correct(op *algo.Op, doubt *redisstore.Unanswered) {
	own := op.Clone()
	at := op.Now
	if op.Cost > 0 {
		at = g.redis.Now(op)
	}
	g.record(periodOf(&own, at), &own, op.Cost, doubt)
}

// Free records slots that could not be freed. Freeing them twice does no harm, so doubt does not matter.
func (g *Ledger) Free(op *algo.Op) {
	own := op.Clone()
	id := accountID{counter: own.Counter(), lease: op.Lease, ends: g.redis.Now(op) + algo.LeaseTime}
	g.record(id, &own, op.Cost, nil)
}

// Follow sees to it that Redis is asked about unanswered ops, until their fate is known.
func (g *Ledger) Follow(unanswered []redisstore.Unanswered) {
	if len(unanswered) == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.scheduleLocked(pause)
}

// record adds amount to an account. If op turns out to have reached Redis, its cost is taken off again.
// Where nothing can tell, it is taken to have, so that it is applied at most once.
func (g *Ledger) record(id accountID, op *algo.Op, amount int64, doubt *redisstore.Unanswered) {
	g.mu.Lock()
	a := g.accounts[id]
	if a == nil {
		a = new(account)
		g.accounts[id] = a
		g.size += id.size()
	}
	a.spec = op.Spec
	a.add(amount)
	if doubt != nil {
		a.doubts++
	}
	g.scheduleLocked(pause)
	g.mu.Unlock()

	if doubt == nil {
		return
	}
	cost := op.Cost
	doubt.Then(func(fate redisstore.Fate, _ algo.Outcome) {
		g.mu.Lock()
		defer g.mu.Unlock()
		a.doubts--
		if fate != redisstore.NotApplied {
			a.add(-cost)
		}
	})
}

func (a *account) add(amount int64) {
	a.amount = min(max(a.amount+amount, -algo.MaxUsed), algo.MaxUsed)
}

// Forget drops what is owed on a counter that is being reset.
func (g *Ledger) Forget(op *algo.Op) {
	counter := op.Counter()
	g.mu.Lock()
	defer g.mu.Unlock()
	for id := range g.accounts {
		if id.counter == counter {
			g.removeLocked(id)
		}
	}
}

func (g *Ledger) removeLocked(id accountID) {
	delete(g.accounts, id)
	g.size -= id.size()
}
