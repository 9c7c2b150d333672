// Package ledger holds what this process owes to Redis, and pays it once Redis is back: the usage
// of quotas, and slots that could not be freed. Other limits are soon forgotten; a month's quota is not.
//
// This file records what is owed, account.go keeps the accounts within their memory, and pay.go pays them.
//
// An op that was sent to Redis and is still unanswered may have been applied. Its cost is recorded all the same,
// and its account is held until its fate is known. So Redis never counts an amount twice, even for a moment.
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

// Ledger is safe for concurrent use. It is idle, or has a round of payments due or under way, or is closed.
//
// mu guards the fields below it, and those of the accounts. Nothing is sent while it is held.
// An account's own lock is held while that is being paid, and is taken before mu.
type Ledger struct {
	redis  *redisstore.Store
	local  *memstore.Store
	onFull func(rule string)
	budget int // bytes
	seed   maphash.Seed

	mu       sync.Mutex
	accounts map[accountID]*Account
	byKey    map[redisstore.Key][]*Account
	rules    map[uint64]*rule // those that have accounts, by the hash of their name
	bytes    int
	round    *time.Timer // nil while the ledger is idle
	closed   bool
}

// New returns a ledger in which one rule has room for about maxKeys accounts. onFull hears that a
// rule's usage is being lost for lack of room, once until its accounts have been paid. It must not block.
func New(redis *redisstore.Store, local *memstore.Store, maxKeys int, onFull func(rule string)) *Ledger {
	// A rule takes no more than it leaves free, so one rule gets half of the budget.
	const bytesPerKey = 2 * (accountBytes + usualKeyBytes)
	return &Ledger{
		redis: redis, local: local, onFull: onFull, seed: maphash.MakeSeed(),
		budget:   min(maxKeys, math.MaxInt/bytesPerKey) * bytesPerKey,
		accounts: map[accountID]*Account{},
		byKey:    map[redisstore.Key][]*Account{},
		rules:    map[uint64]*rule{},
	}
}

// OweUsage records a quota's op that was admitted without Redis. sent is set if Redis may have charged
// it all the same. It returns the account, for a later correction, or nil if there is no room.
func (l *Ledger) OweUsage(op *algo.Op, sent *redisstore.Unanswered) *Account {
	return l.owe(l.usageID(op), op, sent)
}

// CorrectUsage adds amount to usage that was recorded in a, which may have been paid or forgiven since.
func (l *Ledger) CorrectUsage(a *Account, amount int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.isOpenLocked(a):
		a.add(amount)
	case a.forgiven && amount < 0:
		// The reset has given all of it back already.
	default:
		l.correctLocked(a, a.refundableAt, a.id.ends, amount)
	}
}

// OweCorrection records a quota's Settle op that failed. sent is set if Redis may have applied it all the same.
func (l *Ledger) OweCorrection(op *algo.Op, sent *redisstore.Unanswered) {
	l.owe(accountID{key: l.redis.Key(op), ends: op.Aux, corrects: op.At}, op, sent)
}

// OweRelease records slots that could not be freed. Freeing them twice does no harm, so it does not matter whether op was sent.
func (l *Ledger) OweRelease(op *algo.Op) {
	l.owe(accountID{key: l.redis.Key(op), ends: l.redis.Now() + algo.LeaseTime, lease: op.Lease}, op, nil)
}

// TakeBack reverses a quota's Take or Adjust if it turns out to have been applied, since its caller was
// turned away or told that it failed. If its fate is unknowable, it is left as it is.
func (l *Ledger) TakeBack(op *algo.Op, mode algo.Mode, sent *redisstore.Unanswered) {
	// Nothing is owed yet. The account is there so that a Reset, a credit and Close know of the op.
	a := l.record(l.usageID(op), op, 0, true)
	if a == nil {
		return
	}
	cost := op.Cost
	sent.Then(func(fate redisstore.Fate, applied algo.Outcome) {
		l.mu.Lock()
		defer l.mu.Unlock()
		a.holds--
		if mode == algo.Adjust {
			cost = applied.Changed // a credit stops at 0
		}
		if fate == redisstore.Applied && !a.forgiven {
			l.correctLocked(a, applied.At, applied.Aux, -cost)
		}
	})
}

// AskAboutUnanswered sees to it that the receipts of unanswered ops are fetched, until the fate of each is known.
func (l *Ledger) AskAboutUnanswered() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scheduleLocked()
}

// usageID names the account for op's usage. Under FailOpen op has no state, so the calendar gives its period.
func (l *Ledger) usageID(op *algo.Op) accountID {
	id := accountID{key: l.redis.Key(op), ends: op.Aux}
	if id.ends == 0 {
		_, id.ends = op.Calendar.Bounds(l.redis.Now())
	}
	return id
}

// owe adds op's cost to an account, and returns that, or nil if there is no room.
func (l *Ledger) owe(id accountID, op *algo.Op, sent *redisstore.Unanswered) *Account {
	a := l.record(id, op, op.Cost, sent != nil)
	if a != nil && sent != nil {
		l.deductIfApplied(a, op.Cost, sent)
	}
	return a
}

// deductIfApplied waits for the fate of an op for which a is held. It then ends the hold, and takes cost off the account
// if Redis has that already. An op of unknowable fate is taken to have been applied, so that it counts at most once.
func (l *Ledger) deductIfApplied(a *Account, cost int64, sent *redisstore.Unanswered) {
	sent.Then(func(fate redisstore.Fate, applied algo.Outcome) {
		l.mu.Lock()
		defer l.mu.Unlock()
		a.holds--
		if fate == redisstore.NotApplied || a.forgiven {
			return
		}
		inPeriodBefore := fate == redisstore.Applied && applied.At < a.usedAt && applied.Aux < a.id.ends
		if inPeriodBefore && !a.id.isCorrection() {
			// Redis charged it just before a period ended, and it was admitted just after. So it is moved.
			l.correctLocked(a, applied.At, applied.Aux, -cost)
		} else {
			a.deduct(cost, applied.At)
		}
	})
}

// correctLocked records a correction of a charge that Redis holds on a's counter.
// It needs no room, as it takes the place of a reservation or an op that was in memory already.
func (l *Ledger) correctLocked(a *Account, chargedAt, periodEnd, amount int64) {
	id := accountID{key: a.id.key, ends: periodEnd, corrects: chargedAt}
	correction := l.accounts[id]
	if correction == nil {
		correction = l.openLocked(id, a.counter)
	}
	correction.spec = correction.spec.ForCorrection()
	correction.add(amount)
}
