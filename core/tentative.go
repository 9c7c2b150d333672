package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
	"github.com/headgate/headgate/core/internal/memstore"
)

const (
	// settleGuess is the wait advised while open reservations are in the way, since nobody knows when they will end.
	settleGuess = time.Second
	// replyLag is how long a refusal waits for the answers to calls beside it. Replies on several connections are
	// read in any order, so one of those may be the charge that refused it.
	replyLag = 20 * time.Millisecond
)

// claims are this process's tentative charges: those that may yet be given back. See [Check.Tentative].
// A refused call looks at them to tell a counter that is used up for good from one that may have room in a moment.
//
// A claim is made before its op is decided, opens if the store charges the op, and ends when its call is refused,
// settled or released. Only one that has opened and not ended is in anybody's way.
type claims struct {
	count atomic.Int64 // of counters, so that other calls need no lock while there is none

	mu       sync.Mutex // guards the tallies and claims too; it is taken under the stores' locks
	counters map[memstore.ID]*tally
}

// tally is the claims on one counter. Its sums only grow, so a call can tell what was open at any time while it ran.
type tally struct {
	id            memstore.ID
	claims        int
	opened, ended uint64        // the costs of the claims that have opened, and of those among them that have ended
	asking        int           // claims whose calls have no answer yet
	answered      chan struct{} // closed when that falls to 0
}

// claim is one op's tentative charge.
type claim struct {
	all         *claims
	tally       *tally
	cost        uint64
	endedBefore uint64 // the tally's ended when the claim was made
	opened      bool
	ended       bool
}

// claimTentative gives each op of a tentative check a claim. Call markAnswered on each once the ops are decided.
func (l *Limiter) claimTentative(c *call) {
	for i := range c.ops {
		op, p := &c.ops[i], &c.parts[i]
		if c.checks[p.check].Tentative && op.Kind != algo.InFlight {
			p.claim = l.claims.add(l.local.Identify(op), op.Cost)
			op.OnCharge = p.claim.open
		}
	}
}

func (c *call) eachClaim(do func(*claim)) {
	for i := range c.parts {
		if claim := c.parts[i].claim; claim != nil {
			do(claim)
		}
	}
}

func (cs *claims) anyOpen() bool { return cs.count.Load() > 0 }

func (cs *claims) add(id memstore.ID, cost int64) *claim {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	t := cs.counters[id]
	if t == nil {
		t = &tally{id: id}
		cs.counters[id] = t
		cs.count.Add(1)
	}
	if t.asking == 0 {
		t.answered = make(chan struct{})
	}
	t.claims++
	t.asking++
	return &claim{all: cs, tally: t, cost: uint64(cost), endedBefore: t.ended}
}

// open counts the claim as charged. The store calls it, so that the calls after it in a batch see it.
func (c *claim) open() {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if !c.opened && !c.ended {
		c.opened = true
		c.tally.opened += c.cost
	}
}

func (c *claim) markAnswered() {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	c.tally.asking--
	if c.tally.asking == 0 {
		close(c.tally.answered)
	}
}

// end says that the charge will not be given back, or has been. It does nothing to a claim that is nil or has ended.
func (c *claim) end() {
	if c == nil {
		return
	}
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
		c.all.count.Add(-1)
	}
}

// others returns how much of a counter is claimed, apart from own, which may be nil. If some calls
// have yet to be answered, the channel is closed once they have been.
func (cs *claims) others(id memstore.ID, own *claim) (amount int64, answered <-chan struct{}) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	t := cs.counters[id]
	if t == nil {
		return 0, nil
	}
	open := t.opened - t.ended
	if own != nil {
		open = t.opened - own.endedBefore // with those that ended while it was being decided
	}
	if own != nil && own.opened {
		open -= own.cost
	}
	if t.asking > 0 {
		answered = t.answered
	}
	return int64(min(open, algo.MaxUsed)), answered
}

// shortenWait corrects d's wait if op would have room once other calls' claims were given back. own is op's claim, or nil.
// It may take up to patience to find out.
func (l *Limiter) shortenWait(op *algo.Op, own *claim, d *Decision, patience time.Duration) {
	// A refund lifts the lockout of a full counter. Any other lock is a block, or outlasts the usage that caused it.
	liftable := op.Lock == 0 || (op.Load() >= op.Cap && op.Lock <= op.At+op.Lockout)
	if (d.Reason != OverLimit && d.NextAfter == 0) || !liftable {
		return
	}
	id, needed := l.local.Identify(op), max(op.Load()+op.Cost-op.Cap, 1)
	claimed, answered := l.claims.others(id, own)
	if claimed < needed && answered != nil && patience > 0 && d.StoreErr == nil && d.Reason == OverLimit {
		background.Await(answered, min(replyLag, patience))
		claimed, _ = l.claims.others(id, own)
	}
	if claimed >= needed {
		d.RetryAfter = min(d.RetryAfter, settleGuess)
		d.NextAfter = min(d.NextAfter, settleGuess)
		d.awaitsSettle = true
	}
}
