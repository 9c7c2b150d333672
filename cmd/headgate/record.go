package main

import "github.com/headgate/headgate/core/inspect"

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
	// Used and LockedOut are of now: a reset does not erase the record.
	Used      int64 `json:"used"`
	LockedOut bool  `json:"locked_out"`

	state string
}

// newRecord lists up to perRule of each rule's refused callers.
func newRecord(refusals inspect.Refusals, perRule int) *record {
	r := &record{Callers: []refusal{}, Partial: refusals.Partial}
	listed := map[string]int{}
	for _, c := range refusals.Callers {
		listed[c.Name]++
		if listed[c.Name] > perRule {
			r.Unlisted++
			continue
		}
		shown := refusal{
			Rule: spell(c.Name), Key: spell(c.Key), Hashed: c.Hashed, Count: c.Count, FirstAgo: seconds(c.FirstAgo), LastAgo: seconds(c.LastAgo),
			Used: c.Used, LockedOut: c.LockedOut, state: stateSince(&c),
		}
		if known(&c.Counter) {
			shown.Limit = c.Limit.String()
		}
		r.Callers = append(r.Callers, shown)
	}
	return r
}

// stateSince compares a counter with the limit of its last refusal. It never says "throttled", since that limit may be gone.
func stateSince(c *inspect.Refusal) string {
	switch {
	case c.LockedOut:
		return "locked out for " + wait(seconds(c.LockedFor))
	case !known(&c.Counter):
		return ""
	case c.Used < c.Capacity:
		return "has room now"
	case c.Used == c.Capacity:
		return "still at that limit"
	case staysFull(c):
		return "still over that limit, at " + grouped(c.Used)
	default:
		return "now beyond it, at " + grouped(c.Used)
	}
}

// staysFull reports whether a counter has no room under the limit of its last refusal, and nothing shows that the limit is gone.
// A true cost or an outage can put a caller over a limit. But any other usage over it than that of the refusal may have
// been spent under a higher one, even if it is less: there may have been a reset, a refill or a new window.
func staysFull(c *inspect.Refusal) bool {
	return known(&c.Counter) && (c.Used == c.Capacity || c.Used > c.Capacity && c.Used == c.UsedThen)
}

func (r *record) lines() []string {
	lines := []string{"No refusal is on record for the last 5 minutes. Older services record none, and deny lists are never recorded."}
	if len(r.Callers) > 0 {
		var rows [][]string
		for _, c := range r.Callers {
			count := counted(c.Count, "time") + " in " + wait(c.FirstAgo)
			rows = append(rows, []string{c.Rule, count, "last " + wait(c.LastAgo) + " ago", c.Limit, c.state, c.Key})
		}
		lines = append([]string{"Refused in the last 5 minutes, with the limit at the time:"}, columns("  ", rows)...)
	}
	if r.Unlisted > 0 {
		lines = append(lines, "  and "+grouped(r.Unlisted)+" more: raise -n to see them")
	}
	if r.Partial {
		lines = append(lines, "The record is incomplete: a service refused more callers than it can list.")
	}
	return lines
}
