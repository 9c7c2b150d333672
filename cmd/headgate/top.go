package main

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/headgate/headgate/core/inspect"
)

const maxRows = 10_000

type topReport struct {
	Refused *record      `json:"refused"`
	Rules   []ruleReport `json:"rules"`
	Notes   notes        `json:"notes,omitempty"`
}

type ruleReport struct {
	Rule             string `json:"rule"`
	Callers          int64  `json:"callers"`
	ThrottledCallers int64  `json:"throttled_callers"`
	Estimated        bool   `json:"estimated,omitempty"` // Callers is, and ThrottledCallers if it is as large
	Heaviest         []row  `json:"heaviest"`
	Throttled        []row  `json:"throttled"` // those locked out come first

	throttledEstimated bool
}

func top(ctx context.Context, con console, opts *options) error {
	switch {
	case len(opts.args) > 0:
		return usage("top takes no arguments; for one rule, pass --rule NAME")
	case opts.rows < 1 || opts.rows > maxRows:
		return usage("-n must be from 1 to " + grouped(maxRows))
	case opts.interval < 100*time.Millisecond:
		return usage("--interval must be at least 100ms")
	}
	l, err := limitsFrom(opts)
	if err != nil {
		return err
	}
	inspector, disconnect, err := connect(ctx, con, opts)
	if err != nil {
		return err
	}
	defer disconnect()
	scan := func() (topReport, error) { return scanTop(ctx, con, inspector, l, opts.rows) }
	if opts.watch {
		return watch(ctx, con, opts, scan)
	}
	r, err := scan()
	if err != nil {
		return err
	}
	return con.show(opts, r)
}

func scanTop(ctx context.Context, con console, inspector *inspect.Inspector, l *limits, rows int) (topReport, error) {
	step, done := progress(con.stderr)
	defer done()
	query := inspect.Query{Name: l.only, Limits: l.of, Progress: step}
	refusals, err := inspector.Refusals(ctx, query)
	if err != nil {
		return topReport{}, err
	}
	l.learn(refusals)
	leaders := newRankings(rows)
	var refused []inspect.Counter
	err = inspector.Scan(ctx, query, func(c inspect.Counter) {
		leaders.add(c, l.throttled(&c))
		if l.refusals[ruleAndKey{c.Name, c.Key}] != nil {
			refused = append(refused, c)
		}
	})
	r := summarize(leaders, l)
	r.Refused = l.record(refusals, refused, rows)
	return r, err
}

// watch shows scan after scan: on a terminal in place, and otherwise one below the other. Ctrl-C is its usual end.
func watch(ctx context.Context, con console, opts *options, scan func() (topReport, error)) error {
	fd, live := terminal(con.stdout)
	if live = live && !opts.json; live {
		_, _ = io.WriteString(con.stdout, enterScreen+"\x1b[H")
		defer func() { _, _ = io.WriteString(con.stdout, leaveScreen) }()
	}
	for {
		start := time.Now()
		r, err := scan()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		title := "headgate top at " + time.Now().Format(time.TimeOnly) + ", scanned in " + time.Since(start).Round(time.Millisecond).String()
		if live {
			draw(con.stdout, fd, append([]string{title + "; Ctrl-C ends it", ""}, r.lines()...))
		} else {
			if !opts.json {
				say(con.stdout, "\n"+title)
			}
			if err := con.show(opts, r); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(opts.interval):
		}
	}
}

func summarize(leaders *rankings, l *limits) topReport {
	r := topReport{Rules: []ruleReport{}}
	for _, id := range leaders.ids() {
		s := leaders.sections[id]
		rule := ruleReport{
			Rule:     spell(id.name),
			Heaviest: l.rows(s.heaviest.sorted(), &r.Notes), Throttled: l.rows(s.throttled.sorted(), &r.Notes),
		}
		rule.Callers, rule.Estimated = s.callers.count()
		rule.ThrottledCallers, rule.throttledEstimated = s.throttledCallers.count()
		r.Rules = append(r.Rules, rule)
	}
	if slices.ContainsFunc(r.Rules, ruleReport.lacksLimit) {
		r.Notes.add("Without a limit, a bar is relative to the heaviest caller, and only a lockout or a block counts as throttled.")
	}
	if leaders.overflow {
		r.Notes.add("Only " + counted(maxSections, "rule") + " are shown: pass --rule for another.")
	}
	return r
}

func (r topReport) lines() []string {
	lines := r.Refused.lines()
	if len(r.Rules) == 0 {
		return append(lines, "", "No counter is in use under this prefix.")
	}
	for _, rule := range r.Rules {
		lines = append(append(lines, ""), rule.lines()...)
	}
	return r.Notes.after(lines)
}

func (r ruleReport) lacksLimit() bool {
	return slices.ContainsFunc(r.Heaviest, func(c row) bool { return c.Capacity == nil })
}

// lines lists the heaviest, and then the other throttled. The caller comes last, where its text can shift no column.
func (r ruleReport) lines() []string {
	about := map[bool]string{true: "about "}
	title := r.Rule + " (" + r.Heaviest[0].shape + "): " + about[r.Estimated] + counted(r.Callers, "caller")
	if r.ThrottledCallers > 0 {
		title += ", " + about[r.throttledEstimated] + grouped(r.ThrottledCallers) + " throttled"
	}
	var rows [][]string
	listed := map[string]bool{}
	for _, c := range slices.Concat(r.Heaviest, r.Throttled) {
		if !listed[c.Key] {
			listed[c.Key] = true
			rows = append(rows, []string{c.bar(max(r.Heaviest[0].Used, 1)), c.usage(), c.state(), c.Key})
		}
	}
	return append([]string{title}, columns("  ", rows)...)
}
