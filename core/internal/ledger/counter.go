package ledger

import (
	"errors"
	"slices"

	"github.com/headgate/headgate/core/internal/algo"
)

var errStillOwed = errors.New("headgate: Redis has yet to take what this process owes it on the counter; try again")

// accountsOf returns the open accounts of op's counter.
func (g *Ledger) accountsOf(op *algo.Op) []*Account {
	key := g.redis.Key(op)
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.byKey[key])
}

func (g *Ledger) awaitPayment(a *Account) {
	g.mu.Lock()
	payment := a.payment
	g.mu.Unlock()
	if payment != nil {
		<-payment
	}
}

// PayNow pays all that is owed on op's counter, since a credit stops at 0 and so must come after it.
func (g *Ledger) PayNow(op *algo.Op) error {
	if len(g.accountsOf(op)) == 0 {
		return nil
	}
	g.redis.Recover()
	for _, a := range g.accountsOf(op) {
		g.awaitPayment(a)
		g.pay(a)
	}
	if len(g.accountsOf(op)) > 0 {
		return errStillOwed
	}
	return nil
}

// HoldForReset stops payments on the present period of op's quota, and waits for one that is on its
// way, so that none lands after the reset. Call done afterwards: if the reset worked, it forgives what was owed.
func (g *Ledger) HoldForReset(op *algo.Op) (done func(worked bool)) {
	now := g.redis.Now()
	held := slices.DeleteFunc(g.accountsOf(op), func(a *Account) bool { return a.id.ends <= now })
	g.mu.Lock()
	for _, a := range held {
		a.holds++
	}
	g.mu.Unlock()
	for _, a := range held {
		g.awaitPayment(a)
	}

	return func(worked bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, a := range held {
			a.holds--
			if worked {
				a.forgiven = true
				g.removeLocked(a)
			}
		}
	}
}
