package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

// lookup is one caller and their counters in use, from which a command about that caller starts.
type lookup struct {
	con       console
	opts      *options
	inspector *inspect.Inspector
	limits    *limits
	caller    *caller
	counters  []inspect.Counter
	// refusals is nil if the user may not read the record.
	refusals *inspect.Refusals
}

// onCaller returns a command that looks up the caller, and then acts.
func onCaller(act func(context.Context, *lookup) error) func(context.Context, console, *options) error {
	return func(ctx context.Context, con console, opts *options) error {
		l, err := limitsFrom(opts)
		if err != nil {
			return err
		}
		l.oneCaller = true
		who, err := callerFrom(ctx, con, opts, l)
		if err != nil {
			return err
		}
		inspector, disconnect, err := connect(ctx, con, opts)
		if err != nil {
			return err
		}
		defer disconnect()
		found := &lookup{con: con, opts: opts, inspector: inspector, limits: l, caller: who}
		if err := found.read(ctx); err != nil {
			return err
		}
		return act(ctx, found)
	}
}

// read finds the caller's refusals and counters. Only with --limit are the counters' names known without a scan.
func (f *lookup) read(ctx context.Context) error {
	step, done := progress(f.con.stderr)
	defer done()
	query := inspect.Query{Name: f.limits.only, Keys: f.caller.keys, Limits: f.limits.of, Progress: step}
	switch refusals, err := f.inspector.Refusals(ctx, query); {
	case err == nil:
		f.refusals = &refusals
		f.limits.learn(refusals)
	case !f.limits.fromFlag() || !redis.IsPermissionError(err):
		return err
	}

	var found []inspect.Counter
	var err error
	if f.limits.fromFlag() {
		found, err = f.inspector.Read(ctx, checksOf(f.limits.only, f.caller.keys, f.limits.of)...)
		found = slices.DeleteFunc(found, func(c inspect.Counter) bool { return c.Used == 0 && !c.LockedOut })
	} else {
		err = f.inspector.Scan(ctx, query, func(c inspect.Counter) { found = append(found, c) })
	}
	f.counters = distinct(found)
	return err
}

// possible returns the counters in use, and the others that the flags say the caller's requests would count in.
func (f *lookup) possible(ctx context.Context) ([]inspect.Counter, error) {
	l := f.limits
	var checks []core.Check
	if l.fromFlag() || (f.caller.kind == exactKeyCaller && l.only != "") {
		checks = checksOf(l.only, f.caller.keys, l.flagged)
	}
	for name, key := range f.caller.keyByRule {
		checks = append(checks, checksOf(name, []string{key}, l.flagged)...)
	}
	named, err := f.inspector.Read(ctx, checks...)
	return distinct(slices.Concat(f.counters, named)), err
}

// checksOf returns a check for each limit that each key may be under.
func checksOf(name string, keys []string, limitsOf func(name, key string) []core.Limit) (checks []core.Check) {
	for _, key := range keys {
		for _, limit := range limitsOf(name, key) {
			checks = append(checks, core.Check{Name: name, Key: key, Limit: limit})
		}
	}
	return checks
}

// distinct sorts counters, and keeps the first of those that come twice.
func distinct(counters []inspect.Counter) []inspect.Counter {
	slices.SortStableFunc(counters, func(a, b inspect.Counter) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.RedisKey, b.RedisKey))
	})
	return slices.CompactFunc(counters, func(a, b inspect.Counter) bool { return a.RedisKey == b.RedisKey })
}

// callerReport is a caller's counters: after a reset as they were, and after any other change as they are.
type callerReport struct {
	Caller   string  `json:"caller,omitempty"`
	Cleared  bool    `json:"cleared"`
	Counters []row   `json:"counters"`
	Refused  *record `json:"refused,omitempty"`
	Notes    notes   `json:"notes,omitempty"`

	title string
}

// report describes counters. If there are none, its title says that the caller has no such thing as lacking.
func (f *lookup) report(counters []inspect.Counter, lacking string) callerReport {
	r := callerReport{Caller: f.caller.label, Notes: f.caller.notes}
	r.Counters = f.limits.rows(counters, &r.Notes)
	if len(f.counters) == 0 && len(counters) == 0 {
		if f.limits.fromFlag() {
			r.Notes.add("--limit must have the rule's own algorithm and period. Without it, any counter is found.")
		}
		if f.caller.kind == otherCaller && len(f.limits.refusals) == 0 {
			r.Caller = "" // it may be a secret, given in the wrong place
			r.Notes.add("For an API key, pass --api-key. For a joined key, give every part, as in 'alice|203.0.113.7'.")
		}
	}
	r.title = "Nothing matched: " + cmp.Or(r.Caller, "this caller") + " has no " + lacking + " under this prefix."
	return r
}

// show writes r, under title if it has counters. A report without any ends the command with errBad.
func (f *lookup) show(r callerReport, title string) error {
	if len(r.Counters) > 0 {
		r.title = title
	}
	return f.con.verdict(f.opts, r, len(r.Counters) > 0)
}

// subject is, for example, "2 counters of alice".
func (r callerReport) subject() string {
	return counted(int64(len(r.Counters)), "counter") + " of " + r.Caller
}

func (r callerReport) lines() []string {
	var rows [][]string
	for _, c := range r.Counters {
		var as string
		if c.Key != r.Caller {
			as = "as " + c.Key
		}
		rows = append(rows, []string{c.Rule, c.bar(0), c.usage(), c.state(), cmp.Or(c.Limit, c.shape), as})
	}
	lines := append([]string{r.title}, columns("  ", rows)...)
	if r.Refused != nil {
		lines = slices.Concat(lines, []string{""}, r.Refused.lines())
	}
	return r.Notes.after(lines)
}
