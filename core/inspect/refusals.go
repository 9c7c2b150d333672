package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/refused"
)

// Refusals is whom the services have refused in the last five minutes, for being over a limit or costing more than it allows.
// Each writes its record within about a second, and when it is closed. The first release writes none.
type Refusals struct {
	Callers []Refusal // the most refused first
	// Partial is set if some process refused more callers than the 200 that it lists.
	Partial bool
}

// Refusal is one counter's refusals, in all processes. A reset does not erase it.
type Refusal struct {
	Name, Key string // as in [Counter]
	Hashed    bool
	RedisKey  string

	// Limit is the one that applied to the last refusal. It is zero if this release cannot read it.
	Limit core.Limit
	// Count is how many there have been since the first, with no pause of five minutes in a process.
	Count             int64
	FirstAgo, LastAgo time.Duration
	// RetryAfter is what is left of the last refusal's wait.
	RetryAfter time.Duration
}

// Refusals returns the refusals of the counters that q picks by Name and Keys. It needs the ACL right +scan.
func (in *Inspector) Refusals(ctx context.Context, q Query) (Refusals, error) {
	reports, err := in.reports(ctx)
	if err != nil {
		return Refusals{}, err
	}
	now, err := in.now(ctx)
	if err != nil {
		return Refusals{}, err
	}
	var result Refusals
	totals := map[string]refused.Caller{}
	for _, report := range reports {
		result.Partial = result.Partial || report.Partial
		for _, c := range report.Callers {
			if now-c.Last <= refused.Memory.Microseconds() {
				totals[c.Key] = addUp(totals[c.Key], c)
			}
		}
	}
	f := newFilter(q.Name, q.Keys)
	for _, key := range slices.Sorted(maps.Keys(totals)) {
		counter, ok := in.parse(key)
		if !ok || !f.admit(&counter) {
			continue
		}
		c := totals[key]
		limit, _ := core.ParseLimit(c.Limit)
		result.Callers = append(result.Callers, Refusal{
			Name: counter.Name, Key: counter.Key, Hashed: counter.Hashed, RedisKey: key, Limit: limit, Count: c.Count,
			FirstAgo: duration(max(now-c.First, 0)), LastAgo: duration(max(now-c.Last, 0)), RetryAfter: duration(max(c.Ready-now, 0)),
		})
	}
	slices.SortStableFunc(result.Callers, func(a, b Refusal) int { return cmp.Compare(b.Count, a.Count) })
	return result, nil
}

// addUp adds one process's refusals to those of others, which may be zero.
func addUp(total, c refused.Caller) refused.Caller {
	sum := total
	if c.Last >= total.Last {
		sum = c
	}
	sum.Count = total.Count + c.Count
	sum.First = min(cmp.Or(total.First, c.First), c.First)
	return sum
}

// reports returns every process's report, by its key. It leaves out what it cannot read.
func (in *Inspector) reports(ctx context.Context) (map[string]refused.Report, error) {
	reports := map[string]refused.Report{}
	err := in.scanPattern(ctx, globEscaper.Replace(in.prefix+refused.KeyStart)+"*", func(keys []string, _ int) error {
		for _, key := range keys {
			values, err := in.client.MGet(ctx, key).Result() // a limiter's user has no right to GET
			if err != nil {
				return in.explain(err)
			}
			var report refused.Report
			if text, ok := values[0].(string); ok && json.Unmarshal([]byte(text), &report) == nil {
				reports[key] = report
			}
		}
		return nil
	})
	return reports, err
}

// now returns Redis's clock, which comes with the answer to any Peek.
func (in *Inspector) now(ctx context.Context) (int64, error) {
	op := algo.Op{Spec: algo.Spec{Kind: algo.Fixed, Period: algo.Second}, Cost: 1}
	_, err := in.store.DoAt(ctx, algo.Peek, in.store.Key(&op), &op)
	return op.Now, in.explain(err)
}
