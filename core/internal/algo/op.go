// Package algo is the arithmetic of every limit, free of storage and clocks.
//
// A store puts a counter's State and the time in an Op, and calls Advance (step.go) and then Decide.
// What a caller is told follows from the result (answer.go).
//
// Times are microseconds since the Unix epoch and all arithmetic is on
// integers, so the Lua twin of each step can match it exactly.
package algo

import (
	"errors"
	"strings"
)

// Bounds that keep every stored number exact in a Lua double.
const (
	MaxCount  = 1_000_000_000_000_000
	MaxPeriod = 5 * 366 * day
	MaxUsed   = 2 * MaxCount // an overrun stops growing here
	MaxAge    = 1<<48 - 1    // State.At - State.Start is stored in six bytes
	Forever   = 36_500 * day // longer waits are reported as this
	Second    = 1_000_000
	day       = 86_400 * Second
)

const (
	// MaxSlots bounds the cost of an InFlight op, since each slot is a member of a sorted set.
	MaxSlots = 1000
	// LeaseTime is how long a slot in Redis outlives its last renewal.
	LeaseTime = 10 * Second
	// ClockJitter is the largest step back of the clock that a counter waits out. Readings from
	// several processes are a little out of order, and going back for each would earn that time twice.
	ClockJitter = Second
	// LogSamples is how many entries of a long sliding log Redis keeps apart when the clock steps back.
	LogSamples = 128
)

// Errors that package core passes on.
var (
	ErrClosed     = errors.New("headgate: the limiter is closed")
	ErrOverloaded = errors.New("headgate: more callers than Redis can serve in time")
)

// Kind is an algorithm. Lua knows these numbers.
type Kind uint8

// The algorithms.
const (
	Bucket   Kind = iota + 1 // a token bucket
	Fixed                    // a window that opens at the first charge
	Sliding                  // two such windows, of which the earlier one fades
	Quota                    // calendar periods
	Log                      // a sliding log of every charge
	InFlight                 // slots that are held and then freed
)

// IsSortedSet reports whether Redis keeps the counter in a sorted set, and not in a string.
func (k Kind) IsSortedSet() bool { return k == Log || k == InFlight }

// Mode is what a call does to its counters.
type Mode uint8

// The modes. Only Take is all or nothing.
const (
	Take    Mode = iota + 1 // charges Cost if every op has room
	Peek                    // as Take, but charges nothing
	Settle                  // corrects an earlier Take: adds Cost unconditionally, or gives -Cost back
	Reset                   // makes the allowance whole
	Adjust                  // adds Cost now, or takes -Cost off the load, whenever that was charged
	Block                   // refuses for Cost microseconds
	Unblock                 // lifts a block or a lockout
	Usage                   // reads a Quota's present and previous period
)

// Spec is a valid limit.
type Spec struct {
	Kind     Kind
	Shadow   bool  // it is counted, but refuses no call
	Prefetch bool  // the stores ignore it
	N        int64 // units per Period
	Cap      int64 // units at once: a bucket's burst, N and a quota's overage, or else N
	Period   int64 // for a Quota, the longest that its period can be
	Lockout  int64 // how long the charge that uses up the allowance locks the counter
	Calendar Calendar
}

// State is a counter. The zero State is an unused one.
//
//	         Start                 Used              Aux
//	Bucket   when it was last full tokens missing    part of a token earned, in 1/Period
//	Fixed    when the window opened in this window
//	Sliding  when the window opened in this window   used in the window before
//	Quota    its first charge      in this period    when the period ends
//	Log      the newest entry      in the window     from Redis, its running total
//	InFlight when it was last idle slots held
type State struct {
	At    int64 // the time that it is as of
	Start int64
	Used  int64
	Aux   int64
	Lock  int64 // refused until then, for a lockout or a block
}

// Op is one counter's part in a call.
type Op struct {
	Name, Key string
	Spec
	Cost  int64
	Lease uint64 // names an InFlight op's slots
	// OnCharge, if set, is called when Decide charges the op. It must be quick.
	OnCharge func()
	Outcome
}

// Outcome is a store's answer to an Op. A Settle op brings along the Outcome
// of the Take that it corrects.
type Outcome struct {
	State
	Now      int64     // the store's clock
	Bounds   Bounds    // a Quota's period at Now; a store may fill in the last one that it saw
	Fits     bool      // this counter had room
	Charged  bool      // its cost was charged; in a mode that does not judge, Redis has applied it
	Leaving  int64     // of a Log with no room for Cost now: the time of the entry that must leave first
	Changed  int64     // by how much an Adjust changed the load
	Previous PeriodUse // for Usage: the latest period that has ended
	Err      error     // the store failed, and the rest is void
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
		op.Fits = op.HasRoom()
		all = all && (op.Fits || op.Shadow)
	}
	if all && charge {
		for i := range ops {
			op := &ops[i]
			if !op.Fits {
				continue // a shadow
			}
			op.Charge(op.Cost)
			if op.OnCharge != nil {
				op.OnCharge()
			}
		}
	}
	return all
}

// HasRoom reports whether op's cost fits in its state.
func (op *Op) HasRoom() bool { return op.Lock == 0 && op.Load() <= op.Cap-op.Cost }

// Refund returns the Settle op that undoes a charged op.
func (op *Op) Refund() Op {
	back := *op
	back.Cost = -op.Cost
	return back
}

// Clone returns a copy of op that may outlive its call. A framework may reuse the memory of a name or key.
func (op *Op) Clone() Op {
	return Op{
		Name: strings.Clone(op.Name), Key: strings.Clone(op.Key),
		Spec: op.Spec, Cost: op.Cost, Lease: op.Lease, Outcome: op.Outcome,
	}
}

// CounterID is what names a counter. The count is no part of it, so a changed count keeps the usage.
type CounterID struct {
	Name, Key string
	Kind      Kind
	Period    int64
}

// Counter returns the ID of op's counter.
func (op *Op) Counter() CounterID { return CounterID{op.Name, op.Key, op.Kind, op.Period} }

// Uncharge rewrites a Take's outcome after its Refund.
func (op *Op) Uncharge() {
	if op.Charged {
		op.Charged = false
		op.Used -= op.Cost
		op.Lock = 0
	}
}
