package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
)

const (
	// pause comes before each round of payments. It gives a late reply time to come, and Redis its usage within a second.
	pause = 200 * time.Millisecond
	// pausePerAccount keeps a long list from being gone through again and again while Redis is down.
	pausePerAccount = 5 * time.Microsecond
	// closingPause is short, since a process that is shutting down waits for it.
	closingPause = 20 * time.Millisecond
	// payers pay at the same time. They fill a run of the script, and leave the rest of each flight to decisions.
	payers = 128
)

var errStillOwed = errors.New("headgate: Redis has yet to take what this process owes it on the counter; try again")

// scheduleLocked sees to it that a round of payments follows. Rounds repeat for as long as there is work for them.
func (l *Ledger) scheduleLocked() {
	if l.round != nil || l.closed {
		return
	}
	l.round = time.AfterFunc(pause+time.Duration(len(l.accounts))*pausePerAccount, func() {
		l.payAll()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.round = nil
		if len(l.accounts) > 0 || l.redis.AnyUnanswered() {
			l.scheduleLocked()
		}
	})
}

// payAll is one round. It fetches the receipts first, since those end holds.
func (l *Ledger) payAll() {
	l.redis.ResolveUnanswered()
	l.mu.Lock()
	accounts := slices.Collect(maps.Values(l.accounts))
	l.mu.Unlock()
	background.ForEach(accounts, payers, l.pay)
}

// pay sends an account to Redis, unless it is held. More may be added to it meanwhile.
func (l *Ledger) pay(a *Account) {
	a.paying.Lock()
	defer a.paying.Unlock()
	op, due := l.payment(a)
	if !due {
		return
	}
	unanswered, err := l.redis.DoAt(context.Background(), algo.Settle, a.id.key, &op)
	switch isQuota := op.Kind == algo.Quota; {
	case err == nil:
		if isQuota {
			l.local.RememberPayment(a.local, &op)
		}
		l.paid(a, &op)
	case isQuota && len(unanswered) > 0:
		l.addHold(a)
		l.deductIfApplied(a, op.Cost, &unanswered[0])
	}
}

// payment returns the Settle op that pays a, if one is due. It removes an account that needs no payment.
func (l *Ledger) payment(a *Account) (op algo.Op, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isOpenLocked(a) || a.holds > 0 {
		return op, false
	}
	tooOld := l.redis.Now() >= a.id.ends+a.spec.KeepFor()
	if a.amount == 0 || tooOld {
		l.removeLocked(a)
		return op, false
	}
	op = algo.Op{Spec: a.spec, Cost: a.amount, Lease: a.id.lease}
	op.At, op.Aux = a.usedAt, a.id.ends
	if a.amount < 0 {
		op.At = a.refundableAt
	}
	return op, true
}

// paid takes a payment that Redis has answered off its account.
func (l *Ledger) paid(a *Account, op *algo.Op) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a.deduct(op.Cost, op.At)
	if a.amount == 0 && a.holds == 0 {
		l.removeLocked(a)
	}
}

func (l *Ledger) addHold(a *Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a.holds++
}

// PayNow pays all that is owed on op's counter, since a credit stops at 0 and so must come after it.
func (l *Ledger) PayNow(op *algo.Op) error {
	if len(l.accountsOf(op)) == 0 {
		return nil
	}
	l.redis.ResolveUnanswered()
	background.ForEach(l.accountsOf(op), payers, l.pay)
	if len(l.accountsOf(op)) > 0 {
		return errStillOwed
	}
	return nil
}

// HoldForReset stops payments on the present period of op's quota, and waits for those that are on their
// way, so that none lands after the reset. Call done afterwards: if the reset worked, it forgives what was owed.
func (l *Ledger) HoldForReset(op *algo.Op) (done func(worked bool)) {
	now := l.redis.Now()
	held := slices.DeleteFunc(l.accountsOf(op), func(a *Account) bool { return a.id.ends <= now })
	background.ForEach(held, payers, func(a *Account) {
		a.paying.Lock()
		defer a.paying.Unlock()
		l.addHold(a)
	})

	return func(worked bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, a := range held {
			a.holds--
			a.forgiven = a.forgiven || worked
			if worked && l.isOpenLocked(a) {
				l.removeLocked(a)
			}
		}
	}
}

// Close pays what it can, and returns on how many accounts a quota's usage is lost.
// It gives up once patience has passed without an account being paid.
func (l *Ledger) Close(patience time.Duration) (lost int) {
	l.mu.Lock()
	l.closed = true
	if l.round != nil {
		l.round.Stop()
	}
	l.mu.Unlock()

	giveUpAt := time.Now().Add(patience)
	for before := l.count(); ; {
		l.payAll()
		left := l.count()
		if left < before {
			giveUpAt = time.Now().Add(patience)
		}
		if (left == 0 && !l.redis.AnyUnanswered()) || time.Now().After(giveUpAt) {
			return l.countUnpaidQuotas()
		}
		before = left
		time.Sleep(closingPause)
	}
}

func (l *Ledger) countUnpaidQuotas() (unpaid int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		if a.spec.Kind == algo.Quota && (a.amount != 0 || a.holds > 0) {
			unpaid++
		}
	}
	return unpaid
}
