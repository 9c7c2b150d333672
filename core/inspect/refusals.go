package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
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
	// Counter is how it stands now, under the limit of the last refusal. The service may have changed that limit since.
	Counter
	// Count is how many there have been since the first, with no pause of five minutes in a process.
	Count int64
	// UsedThen is the usage at the last refusal. If Used is higher, the caller has been charged since.
	UsedThen          int64
	FirstAgo, LastAgo time.Duration
}

// ScanWithRefusals is [Inspector.Scan], and also returns the refusals of the counters that q picks by Name and Keys.
// It finds both in one pass over the keys.
func (in *Inspector) ScanWithRefusals(ctx context.Context, q Query, visit func(Counter)) (Refusals, error) {
	reportKeys := map[string]bool{}
	err := in.scanKeys(ctx, q, func(keys []string) error {
		for _, key := range keys {
			if strings.HasPrefix(key, in.prefix+refused.KeyStart) {
				reportKeys[key] = true
			}
		}
		return in.visitUsed(ctx, q, keys, visit)
	})
	if err != nil {
		return Refusals{}, err
	}
	// Redis's clock comes with the answer to any Peek.
	clock := algo.Op{Spec: algo.Spec{Kind: algo.Fixed, Period: algo.Second}, Cost: 1}
	if _, err := in.store.DoAt(ctx, algo.Peek, in.store.Key(&clock), &clock); err != nil {
		return Refusals{}, in.explain(err)
	}
	totals, partial, err := in.addUpReports(ctx, reportKeys, clock.Now-refused.Memory.Microseconds())
	if err != nil {
		return Refusals{}, err
	}
	counters := in.pick(q, slices.Sorted(maps.Keys(totals)))
	for i, c := range counters {
		limit, _ := core.ParseLimit(totals[c.RedisKey].Limit) // it is zero if this release cannot read it
		counters[i].Limit = c.chooseLimit(limit)
	}
	counters, err = in.peek(ctx, counters)
	result := Refusals{Partial: partial}
	for _, c := range counters {
		total := totals[c.RedisKey]
		result.Callers = append(result.Callers, Refusal{
			Counter: c, Count: total.Count, UsedThen: total.Used,
			FirstAgo: duration(clock.Now - total.First), LastAgo: duration(clock.Now - total.Last),
		})
	}
	slices.SortStableFunc(result.Callers, func(a, b Refusal) int { return cmp.Compare(b.Count, a.Count) })
	return result, err
}

// addUpReports returns each counter's refusals in all processes, by its key. It leaves out a report that it cannot read.
func (in *Inspector) addUpReports(ctx context.Context, keys map[string]bool, since int64) (totals map[string]refused.Caller, partial bool, err error) {
	totals = map[string]refused.Caller{}
	for key := range keys {
		values, err := in.client.MGet(ctx, key).Result() // a limiter's user has no right to GET
		if err != nil {
			return nil, false, in.explain(err)
		}
		var report refused.Report
		if text, ok := values[0].(string); !ok || json.Unmarshal([]byte(text), &report) != nil {
			continue
		}
		partial = partial || report.Partial
		for _, c := range report.Callers {
			if c.Last < since {
				continue
			}
			total := totals[c.Key]
			if c.Last >= total.Last {
				total.Last, total.Limit, total.Used = c.Last, c.Limit, c.Used
			}
			total.First = min(cmp.Or(total.First, c.First), c.First)
			total.Count += c.Count
			totals[c.Key] = total
		}
	}
	return totals, partial, nil
}
