package core

import (
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
)

// settleGuess is the wait advised while open reservations are in the way, since nobody knows when they will end.
const settleGuess = time.Second

// claims are this process's tentative charges: those that may yet be given back. See [Check.Tentative].
type claims struct {
	mu       sync.Mutex // guards the tallies and claims too; it is taken under the stores' locks
	counters map[memstore.ID]*tally
}

// tally is the claims on one counter. Its sums only grow, so a call can tell what was open at any time while it ran.
type tally struct {
	id            memstore.ID
	claims        int
	opened, ended uint64
}

// claim is one op's tentative charge, from just before it is decided until it is refused, settled or released.
type claim struct {
	all         *claims
	tally       *tally
	cost        uint64
	endedBefore uint64
	opened      bool
	ended       bool
}

// claimTentative gives each op of a tentative check a claim, or returns nil if there is none.
func (l *Limiter) claimTentative(checks []Check, ops []algo.Op) (made []*claim) {
	for i, c := range withLimits(checks) {
		if op := &ops[i]; c.Tentative && op.Kind != algo.InFlight {
			if made == nil {
				made = make([]*claim, len(ops))
			}
			made[i] = l.claims.add(l.local.Identify(op), op.Cost)
			op.OnCharge = made[i].open
		}
	}
	return made
}

func (cs *claims) add(id memstore.ID, cost int64) *claim {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	t := cs.counters[id]
	if t == nil {
		t = &tally{id: id}
		cs.counters[id] = t
	}
	t.claims++
	return &claim{all: cs, tally: t, cost: uint64(cost), endedBefore: t.ended}
}

// open counts the claim as charged. The store calls it, before any call that this charge has refused is answered.
func (c *claim) open() {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if !c.opened && !c.ended {
		c.opened = true
		c.tally.opened += c.cost
	}
}

// endClaims ends claims, of which any may be nil or have ended already.
func endClaims(list []*claim) {
	for _, c := range list {
		if c != nil {
			c.end()
		}
	}
}

func (c *claim) end() {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.ended {
		return
	}
	c.ended = true
	if c.opened {
		c.tally.ended += c.cost
	}
	c.tally.claims--
	if c.tally.claims == 0 {
		delete(c.all.counters, c.tally.id)
	}
}

// shortenWait corrects the decision of a refused op, if it would fit once the other claims were given back.
func (c *claim) shortenWait(op *algo.Op, d *Decision) {
	if d.Reason != OverLimit {
		return
	}
	c.all.mu.Lock()
	others := int64(min(c.tally.opened-c.endedBefore, algo.MaxUsed))
	c.all.mu.Unlock()
	// A refund lifts the lockout of a full counter. Any other lock is a block, or outlasts the usage that caused it.
	liftable := op.Lock == 0 || (op.Load() >= op.Cap && op.Lock <= op.At+op.Lockout)
	if others > 0 && liftable && op.Load()-others <= op.Cap-op.Cost {
		d.RetryAfter = min(d.RetryAfter, settleGuess)
		d.awaitsSettle = true
	}
}
