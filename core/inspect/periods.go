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
	var total int64
	seen := map[string]bool{}
	page := func(found []stored, looked int) error {
		var unseen []stored
		for _, c := range found {
			if !seen[c.redisKey.Text] {
				seen[c.redisKey.Text] = true
				unseen = append(unseen, c)
			}
		}
		periods, err := in.lastClosed(ctx, unseen)
		if err != nil {
			return err
		}
		for _, p := range periods {
			if p.Used > 0 && !p.End.Before(from) && p.End.Before(until) {
				visit(p)
			}
		}
		total += int64(looked)
		if q.Progress != nil {
			q.Progress(total)
		}
		return ctx.Err()
	}

	if err := in.scanKeys(ctx, q, in.parseQuota, page); err != nil {
		return err
	}
	// A Reset moves a closed period from the counter to the key beside it. SCAN may miss both keys
	// if that happens while it runs, so a second pass looks for such callers.
	return in.scanKeys(ctx, q, in.parseQuota, page)
}

// parseQuota returns the quota that a Redis key belongs to. The key may be the counter's own, or that of
// its previous period, which can outlive it.
func (in *Inspector) parseQuota(key string) (stored, bool) {
	c, ok := in.parse(strings.TrimSuffix(key, redisstore.PreviousSuffix))
	return c, ok && c.Kind == algo.Quota
}

// lastClosed reads each quota's last closed period. Its Used is 0 if there is none.
func (in *Inspector) lastClosed(ctx context.Context, quotas []stored) ([]ClosedPeriod, error) {
	ops := make([]algo.Op, len(quotas))
	for i := range quotas {
		ops[i] = algo.Op{Spec: unknownLimit(&quotas[i]), Cost: 1}
	}
	if err := in.each(ctx, algo.Usage, quotas, ops); err != nil {
		return nil, err
	}
	periods := make([]ClosedPeriod, len(quotas))
	for i, c := range quotas {
		last := ops[i].Previous
		periods[i] = ClosedPeriod{
			Name: c.Name, Key: c.Key, Hashed: c.Hashed, Period: duration(c.Period),
			End: time.UnixMicro(last.End).UTC(), Used: last.Used,
		}
	}
	return periods, nil
}
