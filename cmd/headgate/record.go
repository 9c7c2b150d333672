package main

import (
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/inspect"
)

// record is the services' record of recent refusals, as it is shown.
type record struct {
	Callers []refusal `json:"callers"` // the most refused first
	// Unlisted is how many more are on record than -n shows. Partial is set if a service left callers off the record.
	Unlisted int64 `json:"unlisted,omitempty"`
	Partial  bool  `json:"partial,omitempty"`
}

type refusal struct {
	Rule     string `json:"rule"`
	Key      string `json:"key"`
	Hashed   bool   `json:"hashed,omitempty"`
	Count    int64  `json:"count"`
	FirstAgo int64  `json:"first_seconds_ago"`
	LastAgo  int64  `json:"last_seconds_ago"`
	Limit    string `json:"limit,omitempty"` // at the last refusal
	// Throttled is of now, and so is judged by the counter: a reset does not erase the record.
	Throttled bool `json:"throttled"`

	state string
}

// record lists up to perRule of each rule's refused callers. Those of their counters that are in use must be in counters.
func (l *limits) record(refusals inspect.Refusals, counters []inspect.Counter, perRule int) *record {
	r := &record{Callers: []refusal{}, Partial: refusals.Partial}
	listed := map[string]int{}
	for _, c := range refusals.Callers {
		listed[c.Name]++
		if listed[c.Name] > perRule {
			r.Unlisted++
			continue
		}
		shown := refusal{
			Rule: spell(c.Name), Key: spell(c.Key), Hashed: c.Hashed, Count: c.Count,
			FirstAgo: seconds(c.FirstAgo), LastAgo: seconds(c.LastAgo),
		}
		if c.Limit != (core.Limit{}) {
			shown.Limit = c.Limit.String()
		}
		counter := inspect.Counter{Name: c.Name, Key: c.Key, RedisKey: c.RedisKey, Limit: c.Limit, Capacity: c.Limit.Capacity()}
		if at := slices.IndexFunc(counters, func(used inspect.Counter) bool { return used.RedisKey == c.RedisKey }); at >= 0 {
			counter = counters[at]
		}
		now := l.row(&counter)
		shown.Throttled = now.Throttled
		if now.Throttled || now.MaybeThrottled {
			shown.state = now.state()
		} else if known(&counter) {
			shown.state = "has room now"
		}
		r.Callers = append(r.Callers, shown)
	}
	return r
}

func (r *record) lines() []string {
	lines := []string{"No refusal is on record for the last 5 minutes. Older services record none, and deny lists are never recorded."}
	if len(r.Callers) > 0 {
		var rows [][]string
		for _, c := range r.Callers {
			count := counted(c.Count, "time") + " in " + wait(c.FirstAgo)
			rows = append(rows, []string{c.Rule, count, "last " + wait(c.LastAgo) + " ago", c.state, c.Limit, c.Key})
		}
		lines = append([]string{"On record as refused in the last 5 minutes:"}, columns("  ", rows)...)
	}
	if r.Unlisted > 0 {
		lines = append(lines, "  and "+grouped(r.Unlisted)+" more: raise -n to see them")
	}
	if r.Partial {
		lines = append(lines, "The record is incomplete: a service refused more callers than it can list.")
	}
	return lines
}
