package core

import (
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/ledger"
	"github.com/headgate/headgate/core/internal/shortcut"
)

// verb is how the public methods differ.
type verb struct {
	mode     algo.Mode
	waits    bool // until ctx ends, whatever the checks' MaxWait
	reserves bool
}

// call is a caller's checks on their way to a decision.
type call struct {
	verb
	checks  []Check
	results []Decision // one for each check
	ops     []algo.Op  // one for each check that has a limit
	parts   []part     // one for each op

	// With Redis, asked is when the present step began, and spent is how much of the timeout the steps before it used.
	asked, spent time.Duration
}

// part is what the limiter knows of an op, and the stores do not.
type part struct {
	check   int     // its index in the call
	backlog backlog // what earlier calls are waiting for
	claim   *claim  // if the check is tentative

	slice    *shortcut.Slice // if it was charged to one
	storeErr error           // why Redis did not decide it
	local    bool            // this process decides it in Redis's place
	owed     *ledger.Account // of a quota that was admitted without Redis
}

// room returns n zero values. It is inlined, so those of a usual call stay on the stack.
func room[T algo.Op | part | Decision](n int) []T {
	if n <= 1 {
		return make([]T, 1)[:n]
	}
	if n <= 4 {
		return make([]T, 4)[:n]
	}
	return make([]T, n)
}

// begin gives each op its part, and each unlimited check its result.
func (c *call) begin() {
	next := 0
	for i := range c.checks {
		if c.checks[i].Limit.unlimited {
			c.results[i] = unlimited(c.checks[i].Name)
			continue
		}
		c.parts[next].check = i
		next++
	}
}

// restart forgets the last try, before another.
func (c *call) restart() {
	c.spent = 0
	clear(c.ops)
	clear(c.parts)
	c.begin()
	for i := range c.ops {
		c.checks[c.parts[i].check].fill(&c.ops[i])
	}
}

// subset returns a copy of c with only some of its ops. [call.update] brings their answers back.
func (c *call) subset(keep func(part) bool) call {
	some := *c
	some.ops, some.parts = nil, nil
	for i, p := range c.parts {
		if keep(p) {
			some.ops = append(some.ops, c.ops[i])
			some.parts = append(some.parts, p)
		}
	}
	return some
}

func (c *call) update(some *call) {
	next := 0
	for i := range c.parts {
		if next < len(some.parts) && some.parts[next].check == c.parts[i].check {
			c.ops[i] = some.ops[next]
			c.parts[i] = some.parts[next]
			next++
		}
	}
}

// admitted reports whether every op that is enforced has room.
func (c *call) admitted() bool {
	for i := range c.ops {
		if !c.ops[i].Fits && !c.ops[i].Shadow {
			return false
		}
	}
	return true
}

func clearOutcomes(ops []algo.Op) {
	for i := range ops {
		ops[i].Outcome = algo.Outcome{}
	}
}

func firstErr(ops []algo.Op) error {
	for i := range ops {
		if ops[i].Err != nil {
			return ops[i].Err
		}
	}
	return nil
}
