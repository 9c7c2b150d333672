// Package metrickit counts what a limiter's hooks see, for the metrics modules to read when they are scraped.
// Applications do not need it. Counting a decision takes no lock and allocates nothing.
package metrickit

import (
	"iter"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/headgate/headgate/core"
)

const (
	// maxNames caps the rules, and the nodes, that get a label of their own. At 13 series a rule, it stays under
	// the 2,000 that OpenTelemetry's SDK allows an instrument.
	maxNames = 150
	// otherName is the label of the rest.
	otherName = "_other"

	maxNameBytes = 200
)

// An outcome is what became of one check. Those up to core.Denied are its core.Reason.
type outcome uint8

const (
	shadowRefused = outcome(core.Denied) + 1 + iota
	otherRefused
	outcomes
)

func outcomeOf(check, call *core.Decision) outcome {
	switch {
	case check.Allowed && !call.Allowed:
		return otherRefused
	case check.ShadowRefused:
		return shadowRefused
	default:
		return outcome(check.Reason)
	}
}

func (o outcome) String() string {
	switch o {
	case shadowRefused:
		return "shadow_refused"
	case otherRefused:
		return "other_refused"
	default:
		return core.Reason(o).String()
	}
}

// Series is the labels of one count.
type Series struct {
	Rule, Outcome string
	Degraded      bool
}

// Decisions counts checks by rule and outcome.
type Decisions struct {
	byName atomic.Pointer[map[string]*counts] // copied on write
	mu     sync.Mutex                         // held by writers
	other  counts
}

type counts struct{ healthy, degraded [outcomes]atomic.Int64 }

// Add counts each check of a call.
func (d *Decisions) Add(e *core.Event) {
	for i := range e.Results {
		result := &e.Results[i]
		rule := d.rule(result.Name)
		row := &rule.healthy
		if result.StoreErr != nil {
			row = &rule.degraded
		}
		row[outcomeOf(result, &e.Decision)].Add(1)
	}
}

// IsTimed reports whether a call's duration counts as latency. Denials take no time, so a flood of them would hide a slow Redis.
func IsTimed(e *core.Event) bool { return e.Decision.Reason != core.Denied }

func (d *Decisions) rules() map[string]*counts {
	if rules := d.byName.Load(); rules != nil {
		return *rules
	}
	return nil
}

func (d *Decisions) rule(name string) *counts {
	rules := d.rules()
	if c := rules[name]; c != nil {
		return c
	}
	if len(rules) == maxNames || len(name) > maxNameBytes {
		return &d.other
	}
	return d.enrol(name)
}

func (d *Decisions) enrol(name string) *counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	rules := d.rules()
	if c := rules[name]; c != nil {
		return c
	}
	if len(rules) == maxNames {
		return &d.other
	}
	grown := map[string]*counts{strings.Clone(name): {}}
	maps.Copy(grown, rules)
	d.byName.Store(&grown)
	return grown[name]
}

// All returns every series of each rule that was seen. That includes those at zero, or else a rate would miss
// the first refusals.
func (d *Decisions) All() iter.Seq2[Series, int64] {
	sums := map[Series]int64{} // two names can have one label
	add := func(rule string, c *counts) {
		for o := range outcomes {
			sums[Series{rule, o.String(), false}] += c.healthy[o].Load()
			if o != outcome(core.Denied) { // a denial asks no store, so it is never degraded
				sums[Series{rule, o.String(), true}] += c.degraded[o].Load()
			}
		}
	}
	add(otherName, &d.other)
	var folded int64
	for _, n := range sums {
		folded += n
	}
	if folded == 0 {
		clear(sums)
	}
	for name, c := range d.rules() {
		add(label(name), c)
	}
	return maps.All(sums)
}

// label makes a name fit for a label, which has to be UTF-8.
func label(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
