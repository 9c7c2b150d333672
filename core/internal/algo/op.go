// Package algo is the arithmetic of every limit, free of storage and clocks.
//
// Times are microseconds since the Unix epoch and all arithmetic is on
// integers, so the Lua twin of Advance, Charge and Settle can match it exactly.
package algo

import (
	"errors"
	"fmt"
)

// Bounds that keep every stored number exact in a Lua double.
const (
	MaxCount  = 1_000_000_000_000_000
	MaxPeriod = 5 * 366 * day
	maxUsed   = 2 * MaxCount // debt stops growing here
	maxAge    = 1<<48 - 1    // State.At - State.Start is stored in six bytes
	Forever   = 36_500 * day // longer waits are reported as this
	Second    = 1_000_000
	day       = 86_400 * Second
)

// Errors that both stores report.
var (
	ErrClosed     = errors.New("headgate: the limiter is closed")
	ErrOverloaded = errors.New("headgate: more callers than the store can serve")
)

// Kind is an algorithm. Lua knows these numbers.
type Kind uint8

// The algorithms.
const (
	Bucket Kind = iota + 1
	Fixed
	Sliding
	Quota
	Log
	InFlight
)

// Mode is what a call does to its counters. Lua knows these numbers.
type Mode uint8

// The modes. Only Take is all or nothing.
const (
	Take   Mode = iota + 1
	Peek        // as Take, but charges nothing
	Settle      // adds Cost unconditionally, or gives -Cost back
	Reset
)

// Spec is a valid limit.
type Spec struct {
	Kind     Kind
	Shadow   bool
	N        int64 // units per Period
	Cap      int64 // units at once: a bucket's burst, else N
	Period   int64 // for a Quota, the longest that its period can be
	Lockout  int64
	Calendar Calendar
}

// SpecOf returns the Spec inside a core.Limit. Package core sets it, for core/inspect.
var SpecOf func(limit fmt.Stringer) Spec

// State is a counter. The zero State is an unused one.
//
//	         Start                 Used              Aux
//	Bucket   when it was last full tokens missing    part of a token earned, in 1/Period
//	Fixed    when the window opened in this window
//	Sliding  when the window opened in this window   used in the window before
//	Quota    its first charge      in this period    when the period ends
//	Log      the newest entry      in the window     on refusal, the entry that must leave
//	InFlight when it was last idle slots held
type State struct {
	At    int64 // the latest time seen, so that a clock stepping back changes nothing
	Start int64
	Used  int64
	Aux   int64
	Lock  int64 // refused until then
}

// Op is one counter's part in a call.
type Op struct {
	Name, Key string
	Spec
	Cost  int64
	Lease uint64 // names an InFlight op's slots
	Outcome
}

// Outcome is a store's answer to an Op. A Settle op brings along the Outcome
// of the Take that it corrects.
type Outcome struct {
	State
	Now     int64  // the store's clock
	Bounds  Bounds // a Quota's period at Now; a store may fill in the last one that it saw
	Fits    bool   // this counter had room
	Charged bool
	Err     error // the store failed, and the rest is void
}

// Bounds is a calendar period: From <= t < Until.
type Bounds struct{ From, Until int64 }

// Decide judges ops whose states are advanced to the present and, if charge is
// set and every enforced op fits, charges them. It reports whether they fit.
func Decide(ops []Op, charge bool) bool {
	all := true
	for i := range ops {
		op := &ops[i]
		op.Charged = false
		op.Fits = op.Lock == 0 && op.Load() <= op.Cap-op.Cost
		all = all && (op.Fits || op.Shadow)
	}
	if all && charge {
		for i := range ops {
			if op := &ops[i]; op.Fits {
				op.Charge(op.Cost)
			}
		}
	}
	return all
}

// Refund returns the Settle op that undoes a charged op.
func (op *Op) Refund() Op {
	back := *op
	back.Cost = -op.Cost
	return back
}

// SameCounter reports whether both ops name one counter.
func (op *Op) SameCounter(other *Op) bool {
	return op.Kind == other.Kind && op.Period == other.Period && op.Name == other.Name && op.Key == other.Key
}

// Uncharge rewrites a Take's outcome after its Refund.
func (op *Op) Uncharge() {
	if op.Charged {
		op.Charged, op.Used, op.Lock = false, op.Used-op.Cost, 0
	}
}
