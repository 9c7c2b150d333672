// Package ledger holds what this process owes to Redis, and pays it once Redis is back: the usage
// of quotas, and slots that could not be freed. Other limits are soon forgotten; a month's quota is not.
//
// There is one account for each counter and period, with the real limit and one net amount. An account
// is not paid while some op of it is in doubt, so that Redis never holds an amount twice, even for a moment.
package ledger

import (
	"hash/maphash"
	"math"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// accountBytes is about what an account takes, besides the text of its key.
const accountBytes = 220

// Ledger is safe for concurrent use.
type Ledger struct {
	redis  *redisstore.Store
	local  *memstore.Store
	onFull func(rule string)
	budget int // bytes
	seed   maphash.Seed

	// paying is held for a round of payments. It is taken before mu.
	paying sync.Mutex

	mu       sync.Mutex
	accounts map[accountID]*account
	bytes    int
	rules    map[uint64]*rule // those that have accounts, by the hash of their name
	timer    *time.Timer      // set while a round is due or under way
	again    bool             // something has come up since the last round began
	closed   bool
}

// accountID names a quota's period, or a lease of slots. The key is Redis's, whose length is bounded.
type accountID struct {
	key   redisstore.Key
	lease uint64
	// ends is when the period or the lease is over, on Redis's clock.
	ends int64
}

func (id *accountID) bytes() int { return accountBytes + len(id.key.Text) }

type account struct {
	spec   algo.Spec // as last seen
	rule   uint64
	local  memstore.ID
	amount int64 // negative for a refund
	// holds counts the reasons not to pay yet: ops whose fate is still to be known, and resets under way.
	holds   int
	payment chan struct{} // set while one is on its way, and then closed
}

type rule struct {
	bytes    int
	reported bool
}

// New returns a ledger in which one rule has room for about maxKeys accounts. onFull hears that a
// rule's usage is being lost for lack of room, once until its accounts have been paid. It must not block.
func New(redis *redisstore.Store, local *memstore.Store, maxKeys int, onFull func(rule string)) *Ledger {
	const bytesPerKey = 2 * (accountBytes + 60)
	return &Ledger{
		redis: redis, local: local, onFull: onFull, seed: maphash.MakeSeed(),
		budget:   min(maxKeys, math.MaxInt/bytesPerKey) * bytesPerKey,
		accounts: map[accountID]*account{},
		rules:    map[uint64]*rule{},
	}
}

// Take records a quota's op that was decided without Redis. doubt is set if Redis may have charged it all the same.
// If the op has no state, as under FailOpen, it gets the end of its period, by which a correction finds the account.
func (g *Ledger) Take(op *algo.Op, admitted bool, doubt *redisstore.Unanswered) {
	if !admitted && doubt == nil {
		return
	}
	if op.Aux == 0 {
		_, op.Aux = op.Calendar.Bounds(g.redis.Now())
	}
	var amount int64
	if admitted {
		amount = op.Cost
	}
	id := accountID{key: g.redis.Key(op), ends: op.Aux}
	if a := g.open(id, op, amount, doubt != nil); a != nil && doubt != nil {
		g.undoIfApplied(id, a, op.Cost, doubt)
	}
}

// Correct records a quota's Settle op that Redis has missed. It belongs to the period of the charge that it corrects.
func (g *Ledger) Correct(op *algo.Op, doubt *redisstore.Unanswered) {
	id := accountID{key: g.redis.Key(op), ends: op.Aux}
	if a := g.open(id, op, op.Cost, doubt != nil); a != nil && doubt != nil {
		g.cancelIfApplied(a, op.Cost, doubt)
	}
}

// Undo takes back a quota's Adjust op if it turns out to have reached Redis, since its caller was told that it failed.
func (g *Ledger) Undo(op *algo.Op, doubt *redisstore.Unanswered) {
	id := accountID{key: g.redis.Key(op)}
	_, id.ends = op.Calendar.Bounds(g.redis.Now())
	if a := g.open(id, op, 0, true); a != nil {
		doubt.Then(func(_ redisstore.Fate, applied algo.Outcome) { g.resolve(a, -applied.Changed) })
	}
}

// Free records slots that could not be freed. Freeing them twice does no harm, so doubt does not matter.
func (g *Ledger) Free(op *algo.Op) {
	g.open(accountID{key: g.redis.Key(op), lease: op.Lease, ends: g.redis.Now() + algo.LeaseTime}, op, op.Cost, false)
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

// open adds amount to op's account, and returns that, or nil if there is no room for it.
func (g *Ledger) open(id accountID, op *algo.Op, amount int64, inDoubt bool) *account {
	terms := account{spec: op.Spec, rule: maphash.String(g.seed, op.Name), local: g.local.Identify(op)}
	g.mu.Lock()
	defer g.mu.Unlock()
	// A rule may take no more than is free, so that it never uses up the room of the others.
	if r := g.rules[terms.rule]; r != nil && g.accounts[id] == nil && r.bytes+id.bytes() > g.budget-g.bytes {
		if !r.reported {
			r.reported = true
			g.onFull(op.Clone().Name)
		}
		g.scheduleLocked(pause)
		return nil
	}
	return g.addLocked(id, &terms, amount, inDoubt)
}

// addLocked adds amount to an account, which it opens on these terms if need be.
func (g *Ledger) addLocked(id accountID, terms *account, amount int64, inDoubt bool) *account {
	a := g.accounts[id]
	if a == nil {
		a = &account{rule: terms.rule, local: terms.local}
		g.accounts[id] = a
		if g.rules[a.rule] == nil {
			g.rules[a.rule] = new(rule)
		}
		g.rules[a.rule].bytes += id.bytes()
		g.bytes += id.bytes()
	}
	a.spec = terms.spec
	a.add(amount)
	if inDoubt {
		a.holds++
	}
	g.scheduleLocked(pause)
	return a
}

func (a *account) add(amount int64) {
	a.amount = min(max(a.amount+amount, -algo.MaxUsed), algo.MaxUsed)
}

// resolve ends one of an account's holds.
func (g *Ledger) resolve(a *account, amount int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a.holds--
	a.add(amount)
}

// cancelIfApplied takes cost off an account if the op in doubt has reached Redis. Where nothing
// can tell, it is taken to have, so that it is applied at most once.
func (g *Ledger) cancelIfApplied(a *account, cost int64, doubt *redisstore.Unanswered) {
	doubt.Then(func(fate redisstore.Fate, _ algo.Outcome) {
		if fate == redisstore.NotApplied {
			g.resolve(a, 0)
		} else {
			g.resolve(a, -cost)
		}
	})
}

// undoIfApplied is cancelIfApplied for a Take, which Redis may have charged to the period before.
func (g *Ledger) undoIfApplied(id accountID, a *account, cost int64, doubt *redisstore.Unanswered) {
	doubt.Then(func(fate redisstore.Fate, applied algo.Outcome) {
		g.mu.Lock()
		defer g.mu.Unlock()
		a.holds--
		switch {
		case fate == redisstore.NotApplied || g.accounts[id] != a: // or it was reset
		case fate == redisstore.Applied && applied.Aux < id.ends:
			g.addLocked(accountID{key: id.key, ends: applied.Aux}, a, -cost, false)
		default:
			a.add(-cost)
		}
	})
}

// HoldForReset stops payments on the present period of op's quota, and waits for one that is on its
// way, so that none lands after the reset. Call done afterwards: if the reset worked, it drops what was owed.
func (g *Ledger) HoldForReset(op *algo.Op) (done func(worked bool)) {
	key, now := g.redis.Key(op), g.redis.Now()
	held := map[accountID]*account{}
	var payments []chan struct{}
	g.mu.Lock()
	for id, a := range g.accounts {
		if id.key == key && id.ends > now {
			a.holds++
			held[id] = a
			if a.payment != nil {
				payments = append(payments, a.payment)
			}
		}
	}
	g.mu.Unlock()
	for _, payment := range payments {
		<-payment
	}

	return func(worked bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for id, a := range held {
			a.holds--
			if worked && g.accounts[id] == a {
				g.removeLocked(id)
			}
		}
	}
}

func (g *Ledger) removeLocked(id accountID) {
	a := g.accounts[id]
	delete(g.accounts, id)
	g.bytes -= id.bytes()
	g.rules[a.rule].bytes -= id.bytes()
}
