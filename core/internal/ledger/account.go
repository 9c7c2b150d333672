package ledger

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
)

const (
	// accountBytes is about what an account takes, besides the text of its key.
	accountBytes  = 380
	usualKeyBytes = 60
	// maxRules have their bytes counted apart, and each can always open one account.
	// Any further rules count as one, under otherRules, or a name for each tenant would get round the budget.
	maxRules   = 1024
	otherRules = 0
)

// accountID names an account, of which there are three kinds:
//
//   - Usage: all that was admitted without Redis on one counter in one period.
//   - A correction of one charge that Redis holds. It quotes that charge's time, so that
//     it finds the right period, and so that a refund does not outlive a reset.
//   - A release of one lease's slots.
//
// Times are on Redis's clock.
type accountID struct {
	key      redisstore.Key // unlike a caller's key, its length is bounded
	ends     int64          // when the period or the lease is over
	corrects int64          // a correction's: when its charge was made
	lease    uint64         // a release's
}

func (id *accountID) isCorrection() bool { return id.corrects != 0 }

func (id *accountID) bytes() int { return accountBytes + len(id.key.Text) }

// counter is what an account must know of its counter, besides the key.
type counter struct {
	spec  algo.Spec // as last seen
	rule  uint64    // its place in Ledger.rules
	local memstore.ID
}

// Account is one net amount that is owed on a counter. It is open while the ledger lists it. Then it has been
// paid, has been forgiven, or has become too old to matter.
type Account struct {
	id accountID
	counter
	place  int   // in Ledger.byKey
	amount int64 // negative for a refund; a payment comes off it once Redis is known to have that
	// A payment quotes a time. One that adds quotes usedAt, which places it in its period. A refund quotes
	// refundableAt, when Redis last took some of the account, since Redis drops one that is older than the counter.
	usedAt, refundableAt int64
	// holds counts the reasons not to pay yet: unanswered ops, and resets under way.
	holds    int
	forgiven bool
	paying   sync.Mutex
}

func (a *Account) add(amount int64) {
	a.amount = min(max(a.amount+amount, -algo.MaxUsed), algo.MaxUsed)
}

// deduct takes off an amount that Redis applied at the given time.
func (a *Account) deduct(amount, appliedAt int64) {
	a.add(-amount)
	if !a.id.isCorrection() {
		a.refundableAt = max(a.refundableAt, min(appliedAt, a.id.ends-1))
	}
}

// rule is the room that the accounts of one name take.
type rule struct {
	bytes    int
	reported bool // to onFull
}

// record adds amount to an account of op's counter, and with hold holds it. It returns the account, or nil if there is no room.
func (l *Ledger) record(id accountID, op *algo.Op, amount int64, hold bool) *Account {
	c := counter{spec: op.Spec, rule: maphash.String(l.seed, op.Name), local: l.local.Identify(op)}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[id]
	if a == nil {
		if l.rules[c.rule] == nil && len(l.rules) >= maxRules {
			c.rule = otherRules
		}
		if !l.hasRoomLocked(l.rules[c.rule], id.bytes(), op.Name) {
			return nil
		}
		a = l.openLocked(id, c)
	}
	a.spec = op.Spec
	a.add(amount)
	if hold {
		a.holds++
	}
	return a
}

// hasRoomLocked reports whether a rule may take more bytes, and tells onFull if not. r is nil if it has no account.
// A rule may take no more than is free, so that it never uses up the room of the others.
func (l *Ledger) hasRoomLocked(r *rule, bytes int, name string) bool {
	if r == nil || r.bytes+bytes <= l.budget-l.bytes {
		return true
	}
	if !r.reported {
		r.reported = true
		l.onFull(strings.Clone(name))
	}
	return false
}

func (l *Ledger) isOpenLocked(a *Account) bool { return l.accounts[a.id] == a }

// openLocked lists a new account, and sees to it that a round of payments follows.
func (l *Ledger) openLocked(id accountID, c counter) *Account {
	at := id.corrects
	if !id.isCorrection() {
		at = min(l.redis.Now(), id.ends-1)
	}
	a := &Account{id: id, counter: c, place: len(l.byKey[id.key]), usedAt: at, refundableAt: at}
	l.accounts[id] = a
	l.byKey[id.key] = append(l.byKey[id.key], a)
	l.addBytesLocked(c.rule, id.bytes())
	l.scheduleLocked()
	return a
}

// removeLocked takes an open account off the ledger's lists.
func (l *Ledger) removeLocked(a *Account) {
	delete(l.accounts, a.id)
	l.addBytesLocked(a.rule, -a.id.bytes())

	// A counter can have thousands of accounts, so its last one moves into a's place.
	list := l.byKey[a.id.key]
	last := len(list) - 1
	if last == 0 {
		delete(l.byKey, a.id.key)
		return
	}
	list[a.place] = list[last]
	list[a.place].place = a.place
	l.byKey[a.id.key] = slices.Delete(list, last, last+1)
}

func (l *Ledger) addBytesLocked(ruleHash uint64, bytes int) {
	r := l.rules[ruleHash]
	if r == nil {
		r = new(rule)
		l.rules[ruleHash] = r
	}
	l.bytes += bytes
	r.bytes += bytes
	if r.bytes == 0 {
		delete(l.rules, ruleHash)
	}
}

// accountsOf returns the open accounts of op's counter.
func (l *Ledger) accountsOf(op *algo.Op) []*Account {
	key := l.redis.Key(op)
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.byKey[key])
}

func (l *Ledger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.accounts)
}
