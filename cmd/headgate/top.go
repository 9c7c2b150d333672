package main

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/core/inspect"
)

const (
	maxRows     = 10_000
	maxSections = 200 // a program may make up a name for each check
)

type topReport struct {
	Refused *record      `json:"refused"`
	Rules   []ruleReport `json:"rules"`
	Notes   []string     `json:"notes,omitempty"`
}

type ruleReport struct {
	Rule             string `json:"rule"`
	Callers          int64  `json:"callers"`
	ThrottledCallers int64  `json:"throttled_callers"`
	Heaviest         []row  `json:"heaviest"`
	Throttled        []row  `json:"throttled"` // those locked out come first
}

// sectionID names the counters that can be compared: one rule's, with one algorithm and period.
type sectionID struct {
	name, algorithm string
	period          time.Duration
}

func (a sectionID) compare(b sectionID) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.algorithm, b.algorithm), cmp.Compare(a.period, b.period))
}

type section struct{ heaviest, throttled ranking }

func top(ctx context.Context, s *session) error {
	if s.opts.watch {
		return watch(ctx, s)
	}
	r, err := scanTop(ctx, s)
	if err != nil {
		return err
	}
	return s.show(r, true)
}

func scanTop(ctx context.Context, s *session) (topReport, error) {
	s.notes, s.limits.confirmed = nil, nil // from the scan before, under --watch
	sections := map[sectionID]*section{}
	rank := func(c inspect.Counter) {
		id := sectionID{c.Name, c.Algorithm, c.Period}
		if sections[id] == nil && len(sections) == maxSections {
			s.note("Only " + counted(maxSections, "rule") + " are shown: pass --rule for another.")
			return
		} else if sections[id] == nil {
			sections[id] = &section{ranking{size: s.opts.rows, order: byUse}, ranking{size: s.opts.rows, order: byLockout}}
		}
		sections[id].heaviest.offer(c)
		if c.LockedOut || s.limits.isFull(&c) {
			sections[id].throttled.offer(c)
		}
	}
	refusals, err := s.inspector.ScanWithRefusals(ctx, s.query(), rank)
	if err != nil {
		return topReport{}, err
	}
	s.limits.confirm(refusals)
	for _, refusal := range refusals.Callers {
		if s.limits.confirmed[refusal.RedisKey] {
			rank(refusal.Counter) // during the scan, it was not yet known to be throttled
		}
	}

	r := topReport{Refused: newRecord(refusals, s.opts.rows), Rules: []ruleReport{}}
	for _, id := range slices.SortedFunc(maps.Keys(sections), sectionID.compare) {
		heaviest, throttled := &sections[id].heaviest, &sections[id].throttled
		r.Rules = append(r.Rules, ruleReport{spell(id.name), heaviest.count(), throttled.count(), s.rows(heaviest.leaders), s.rows(throttled.leaders)})
		s.noteUnknownLimits(heaviest.leaders)
		if slices.ContainsFunc(heaviest.leaders, func(c inspect.Counter) bool { return !known(&c) }) {
			s.note("Without a limit, a bar is relative to the heaviest caller, and only a lockout or a block counts as throttled.")
		}
	}
	if len(r.Rules) == 0 {
		s.note(s.unknownRule(ctx))
	}
	r.Notes = s.notes
	return r, nil
}

// watch shows scan after scan: on a terminal in place, and otherwise one below the other. Ctrl-C is its usual end.
func watch(ctx context.Context, s *session) error {
	fd, isTerminal := terminal(s.stdout)
	live := isTerminal && !s.opts.json
	if live {
		_, _ = io.WriteString(s.stdout, enterScreen)
		defer func() { _, _ = io.WriteString(s.stdout, leaveScreen) }()
	}
	for {
		start := time.Now()
		r, err := scanTop(ctx, s)
		title := "headgate top at " + time.Now().Format(time.TimeOnly) + ", scanned in " + time.Since(start).Round(time.Millisecond).String()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case live:
			draw(s.stdout, fd, append([]string{title + "; Ctrl-C ends it", ""}, s.text(r)...))
		default:
			if !s.opts.json {
				say(s.stdout, "\n"+title)
			}
			if err := s.show(r, true); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(s.opts.interval):
		}
	}
}

func (r topReport) lines() []string {
	lines := r.Refused.lines()
	if len(r.Rules) == 0 {
		return append(lines, "", "No counter is in use under this prefix.")
	}
	for _, rule := range r.Rules {
		lines = slices.Concat(lines, []string{""}, rule.lines())
	}
	return lines
}

// lines lists the heaviest, and then the other throttled. The caller comes last, where its text can shift no column.
func (r ruleReport) lines() []string {
	title := r.Rule + " (" + r.Heaviest[0].shape + "): " + counted(r.Callers, "caller")
	if r.ThrottledCallers > 0 {
		title += ", " + grouped(r.ThrottledCallers) + " throttled"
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
