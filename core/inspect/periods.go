package inspect

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// ClosedPeriod is what one caller used in a period of a quota that has ended.
type ClosedPeriod struct {
	// Name, Key, Hashed and Period are as in [Counter].
	Name, Key string
	Hashed    bool
	Period    time.Duration

	// End is in UTC. It is the end that was stored with the usage, so a later change of zone or anchor does not move it.
	End  time.Time
	Used int64
}

// ScanClosed calls visit for each quota whose last closed period has usage, and has from <= End < until.
// Redis keeps only that one period, so list it before the next one ends. The query's Limits are not asked.
//
// Unlike [Inspector.Scan] it visits a counter exactly once, for which it remembers the key of each.
// After an error, some have not been visited. It needs the ACL right +scan.
func (in *Inspector) ScanClosed(ctx context.Context, q Query, from, until time.Time, visit func(ClosedPeriod)) error {
	if !from.Before(until) {
		return fmt.Errorf("headgate: no period can end from %v until %v: the first time must be the earlier", from, until)
	}
	seen := map[string]bool{}
	step := func(keys []string) error {
		for i := range keys {
			keys[i] = strings.TrimSuffix(keys[i], redisstore.PreviousSuffix) // that key can outlive the counter's own
		}
		var quotas []Counter
		for _, c := range in.pick(Query{Name: q.Name, Keys: q.Keys}, keys) {
			if c.kind() == algo.Quota && !seen[c.RedisKey] {
				seen[c.RedisKey] = true
				quotas = append(quotas, c)
			}
		}
		ops, err := in.apply(ctx, algo.Usage, 1, quotas)
		if err != nil {
			return err
		}
		for i, c := range quotas {
			end, used := time.UnixMicro(ops[i].Previous.End).UTC(), ops[i].Previous.Used
			if used > 0 && !end.Before(from) && end.Before(until) {
				visit(ClosedPeriod{Name: c.Name, Key: c.Key, Hashed: c.Hashed, Period: c.Period, End: end, Used: used})
			}
		}
		return nil
	}
	if err := in.scanKeys(ctx, q, step); err != nil {
		return err
	}
	// A Reset moves a closed period from the counter to the key beside it. SCAN may miss both keys
	// if that happens while it runs, so a second pass looks for such callers.
	return in.scanKeys(ctx, q, step)
}
