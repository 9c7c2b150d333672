// Package ledger holds what this process owes to Redis, and pays it once Redis is back: the usage
// of quotas, and slots that could not be freed. Other limits are soon forgotten; a month's quota is not.
//
// What was admitted without Redis is one account for each counter and period, with the real limit and one
// net amount. A correction of a charge that Redis holds has an account of its own, which says when that
// charge was made, so that it finds the right period and does not outlive a reset.
//
// An account is not paid while some op of it is in doubt, so Redis never holds an amount twice, even for a moment.
package ledger

import (
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// accountBytes is about what an account takes, besides the text of its key.
const accountBytes = 380

// Ledger is safe for concurrent use.
type Ledger struct {
	redis  *redisstore.Store
	local  *memstore.Store
	onFull func(rule string)
	budget int // bytes
	seed   maphash.Seed

	// paying is held for a round of payments. It is taken before mu.
	paying sync.Mutex

	mu       sync.Mutex // guards the accounts' fields too
	accounts map[accountID]*Account
	byKey    map[redisstore.Key][]*Account
	bytes    int
	rules    map[uint64]*rule // those that have accounts, by the hash of their name
	timer    *time.Timer      // set while a round is due or under way
	again    bool             // something has come up since the last round began
	closed   bool
}

// accountID names an account. The key is Redis's, whose length is bounded.
type accountID struct {
	key redisstore.Key
	// ends is when the period or the lease is over, on Redis's clock.
	ends int64
	// corrects is the time of the charge in Redis that is to be corrected, or 0.
	corrects int64
	lease    uint64
}

func (id *accountID) bytes() int { return accountBytes + len(id.key.Text) }

// Account is an amount that is owed on one counter. It is open while the ledger lists it, and then paid or forgiven.
type Account struct {
	id     accountID
	place  int       // in byKey
	spec   algo.Spec // as last seen
	rule   uint64
	local  memstore.ID
	amount int64 // negative for a refund
	// openedAt places the amount in its period. landedAt is when Redis last took some of it, and is what a refund must quote.
	openedAt, landedAt int64
	// holds counts the reasons not to pay yet: ops whose fate is still to be known, and resets under way.
	holds    int
	payment  chan struct{} // set while one is on its way, and then closed
	forgiven bool
}

func (a *Account) add(amount int64) {
	a.amount = min(max(a.amount+amount, -algo.MaxUsed), algo.MaxUsed)
}

// landed notes that Redis took some of the account at the given time.
func (a *Account) landed(at int64) {
	if a.id.corrects == 0 {
		a.landedAt = max(a.landedAt, min(at, a.id.ends-1))
	}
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
		accounts: map[accountID]*Account{},
		byKey:    map[redisstore.Key][]*Account{},
		rules:    map[uint64]*rule{},
	}
}

// OweUsage records a quota's op that was admitted without Redis. doubt is set if Redis may have charged
// it all the same. It returns the account, for a later correction, or nil if there is no room.
func (g *Ledger) OweUsage(op *algo.Op, doubt *redisstore.Unanswered) *Account {
	return g.owe(g.presentPeriod(op), op, doubt)
}

// owe adds op's cost to an account, which it returns. With doubt, the cost comes off again if Redis had applied op.
func (g *Ledger) owe(id accountID, op *algo.Op, doubt *redisstore.Unanswered) *Account {
	a := g.open(id, op, op.Cost, doubt != nil)
	if a != nil && doubt != nil {
		g.cancelIfApplied(a, op.Cost, doubt)
	}
	return a
}

// CorrectUsage adds amount to usage that was recorded in a, which may have been paid since.
func (g *Ledger) CorrectUsage(a *Account, amount int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.accounts[a.id] == a:
		a.add(amount)
	case !a.forgiven || amount > 0:
		g.correctLocked(a, max(a.openedAt, a.landedAt), a.id.ends, amount)
	}
}

// OweCorrection records a quota's Settle op that Redis has missed, or with doubt may have missed.
func (g *Ledger) OweCorrection(op *algo.Op, doubt *redisstore.Unanswered) {
	g.owe(accountID{key: g.redis.Key(op), ends: op.Aux, corrects: op.At}, op, doubt)
}

// OweRelease records slots that could not be freed. Freeing them twice does no harm, so doubt does not matter.
func (g *Ledger) OweRelease(op *algo.Op) {
	g.owe(accountID{key: g.redis.Key(op), lease: op.Lease, ends: g.redis.Now() + algo.LeaseTime}, op, nil)
}

// TakeBack reverses a quota's Take or Adjust if it turns out to have reached Redis, since its caller was
// turned away or told that it failed. Where nothing can tell, it is left as it is.
func (g *Ledger) TakeBack(op *algo.Op, mode algo.Mode, doubt *redisstore.Unanswered) {
	a := g.open(g.presentPeriod(op), op, 0, true)
	if a == nil {
		return
	}
	cost := op.Cost
	doubt.Then(func(fate redisstore.Fate, applied algo.Outcome) {
		g.mu.Lock()
		defer g.mu.Unlock()
		a.holds--
		if mode == algo.Adjust {
			cost = applied.Changed // a credit stops at 0
		}
		if fate == redisstore.Applied && !a.forgiven {
			g.correctLocked(a, applied.At, applied.Aux, -cost)
		}
	})
}

// AskAboutDoubts sees to it that Redis is asked about unanswered ops, until their fate is known.
func (g *Ledger) AskAboutDoubts() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.scheduleLocked(pause)
}

// presentPeriod names the account for op's usage. Under FailOpen op has no state, and the calendar tells.
func (g *Ledger) presentPeriod(op *algo.Op) accountID {
	id := accountID{key: g.redis.Key(op), ends: op.Aux}
	if id.ends == 0 {
		_, id.ends = op.Calendar.Bounds(g.redis.Now())
	}
	return id
}

// open adds amount to op's account, and returns that, or nil if there is no room for it.
func (g *Ledger) open(id accountID, op *algo.Op, amount int64, inDoubt bool) *Account {
	like := Account{spec: op.Spec, rule: maphash.String(g.seed, op.Name), local: g.local.Identify(op)}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.scheduleLocked(pause)
	// A rule may take no more than is free, so that it never uses up the room of the others.
	if r := g.rules[like.rule]; r != nil && g.accounts[id] == nil && r.bytes+id.bytes() > g.budget-g.bytes {
		if !r.reported {
			r.reported = true
			g.onFull(op.Clone().Name)
		}
		return nil
	}
	a := g.accountLocked(id, &like)
	a.spec = like.spec
	a.add(amount)
	if inDoubt {
		a.holds++
	}
	return a
}

// accountLocked returns an account. If it must be opened, it is for the same counter as like.
func (g *Ledger) accountLocked(id accountID, like *Account) *Account {
	if a := g.accounts[id]; a != nil {
		return a
	}
	a := &Account{id: id, spec: like.spec, rule: like.rule, local: like.local, openedAt: id.corrects}
	if id.corrects == 0 {
		a.openedAt = min(g.redis.Now(), id.ends-1)
	}
	g.accounts[id] = a
	a.place = len(g.byKey[id.key])
	g.byKey[id.key] = append(g.byKey[id.key], a)
	if g.rules[a.rule] == nil {
		g.rules[a.rule] = new(rule)
	}
	g.rules[a.rule].bytes += id.bytes()
	g.bytes += id.bytes()
	return a
}

// correctLocked records a correction of a charge that Redis holds, on the same counter as like.
func (g *Ledger) correctLocked(like *Account, chargedAt, periodEnd, amount int64) {
	a := g.accountLocked(accountID{key: like.id.key, ends: periodEnd, corrects: chargedAt}, like)
	a.spec = a.spec.ForCorrection()
	a.add(amount)
	g.scheduleLocked(pause)
}

// cancelIfApplied takes cost off an account, and ends its hold, once the fate of an op in doubt is known.
// Where nothing can tell, the op is taken to have reached Redis, so that it is applied at most once.
func (g *Ledger) cancelIfApplied(a *Account, cost int64, doubt *redisstore.Unanswered) {
	doubt.Then(func(fate redisstore.Fate, applied algo.Outcome) {
		g.mu.Lock()
		defer g.mu.Unlock()
		a.holds--
		switch {
		case fate == redisstore.NotApplied || a.forgiven:
		case fate == redisstore.Applied && a.id.corrects == 0 && applied.At < a.openedAt && applied.Aux < a.id.ends:
			// Redis charged it just before a period ended, and it was admitted just after.
			g.correctLocked(a, applied.At, applied.Aux, -cost)
		default:
			a.add(-cost)
			a.landed(applied.At)
		}
	})
}

func (g *Ledger) removeLocked(a *Account) {
	if g.accounts[a.id] != a {
		return
	}
	delete(g.accounts, a.id)
	g.unlistLocked(a)
	g.bytes -= a.id.bytes()
	g.rules[a.rule].bytes -= a.id.bytes()
}

// unlistLocked takes a out of byKey, by moving the last of its counter's accounts into its place.
func (g *Ledger) unlistLocked(a *Account) {
	list := g.byKey[a.id.key]
	last := len(list) - 1
	if last == 0 {
		delete(g.byKey, a.id.key)
		return
	}
	list[a.place] = list[last]
	list[a.place].place = a.place
	g.byKey[a.id.key] = slices.Delete(list, last, last+1)
}
