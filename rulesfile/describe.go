package rulesfile

import (
	"fmt"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/printable"
)

// Describe says in plain words what the rule does, one statement to a string. The first gives the limit and whom
// it counts. The text is printable, shows API keys only as digests, and cuts long lists short.
func (r *Rule) Describe() []string {
	whom := "for each " + r.key.words
	if r.key.global {
		whom = "for all callers together"
	}
	lines := []string{fmt.Sprintf("Allows %s, %s.", limitWords(r.limit), whom)}
	add := func(format string, values ...string) {
		for _, value := range values {
			lines = append(lines, fmt.Sprintf(format, value))
		}
	}
	if r.shadow {
		lines = append(lines, "Shadow mode: it counts and reports, but refuses nobody.")
	}
	if !r.key.shared {
		lines = append(lines, "Callers without that key are counted by IP address.")
	}
	add("Plan %s.", r.plans.describe(func(name string) string { return name })...)
	if len(r.plans.order) > 0 {
		add("Any other plan gets %s.", limitWords(r.limit))
	}
	add("Override for %s.", r.overrides.describe(func(key string) string { return r.callerWords(&r.overrides, key) })...)
	add("Exempts %s.", r.listWords(&r.allow)...)
	if r.shadow {
		add("Would deny %s.", r.listWords(&r.deny)...)
	} else {
		add("Denies %s.", r.listWords(&r.deny)...)
		add("While Redis is down, %s.", failureWords[r.onFailure])
	}
	for i, line := range lines {
		lines[i] = printable.Text(line)
	}
	return lines
}

var failureWords = map[core.FailurePolicy]string{
	nil:             "the limiter's own policy decides",
	core.FailLocal:  "each process counts on its own",
	core.FailOpen:   "requests are let through",
	core.FailClosed: "requests are refused with 503",
}

func limitWords(limit *core.Limit) string {
	if *limit == core.Unlimited() {
		return "any number of requests"
	}
	// A plan that bills for every request has a count of 0, and still allows its overage.
	if limit.Capacity() == 0 {
		return "nothing (" + limit.String() + ")"
	}
	return limit.String()
}

func (t *table) describe(words func(name string) string) (lines []string) {
	for i, name := range t.order {
		if i == maxListed {
			return append(lines, fmt.Sprintf("%d more: not shown", len(t.order)-i))
		}
		lines = append(lines, words(name)+": "+limitWords(t.entries[name].limit))
	}
	return lines
}

func (r *Rule) callerWords(t *table, key string) string {
	if r.key.verbatim {
		return fmt.Sprintf("the caller on line %d", t.entries[key].line)
	}
	return key
}

func (r *Rule) listWords(c *callers) (lines []string) {
	var ranges, keys []string
	for _, prefix := range c.order {
		if prefix.IsSingleIP() {
			ranges = append(ranges, prefix.Addr().String())
		} else {
			ranges = append(ranges, prefix.String())
		}
	}
	for _, key := range c.keys.order {
		keys = append(keys, r.callerWords(&c.keys, key))
	}
	if len(ranges) > 0 {
		lines = append(lines, "requests from "+abridge(ranges))
	}
	if len(keys) > 0 {
		lines = append(lines, abridge(keys))
	}
	return lines
}
