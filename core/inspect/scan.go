package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// Query picks counters. Its zero value picks all, and knows no limits.
type Query struct {
	// Name and Keys are as in [core.Check]; left empty, any will do. A key may also be a hashed [Counter]'s.
	Name string
	Keys []string
	// Limits returns the limits that a caller may be under. A counter is judged by the one that has its algorithm and
	// period, and by none if several differ.
	Limits func(name, key string) []core.Limit
	// Progress hears after each step about how many of Redis's keys have been looked at.
	Progress func(keys int64)
}

// Scan calls visit for each counter that is in use or locked out, on every master. It works in steps of a few hundred
// keys and remembers none, so as with Redis's SCAN a counter may be visited twice. It needs the ACL right +scan.
func (in *Inspector) Scan(ctx context.Context, q Query, visit func(Counter)) error {
	return in.scanKeys(ctx, q, func(keys []string) error { return in.visitUsed(ctx, q, keys, visit) })
}

// Names returns the names that Redis has counters under, in use or not, in order. It needs the ACL right +scan.
func (in *Inspector) Names(ctx context.Context) ([]string, error) {
	names := map[string]bool{}
	err := in.scanKeys(ctx, Query{}, func(keys []string) error {
		for _, key := range keys {
			if c, ok := in.parse(strings.TrimSuffix(key, redisstore.PreviousSuffix)); ok {
				names[c.Name] = true
			}
		}
		return nil
	})
	return slices.Sorted(maps.Keys(names)), err
}

// visitUsed is one step of Scan.
func (in *Inspector) visitUsed(ctx context.Context, q Query, keys []string, visit func(Counter)) error {
	counters, err := in.peek(ctx, in.pick(q, keys))
	for _, c := range counters {
		if c.Used > 0 || c.LockedOut {
			visit(c)
		}
	}
	return err
}

// pick returns the counters that q picks among Redis keys, with no figures yet. It puts q's text in place of a hash.
func (in *Inspector) pick(q Query, keys []string) (counters []Counter) {
	wanted := map[string]string{} // by tag
	for _, key := range q.Keys {
		wanted[cmp.Or(escape(key), "%")] = key
		if isHash(key) {
			wanted[key] = key
		}
	}
	storedName, _ := unescape(escape(q.Name))
	for _, key := range keys {
		tag, _ := in.cutTag(key)
		caller, isWanted := wanted[tag]
		if !isWanted && len(wanted) > 0 {
			continue
		}
		c, ok := in.parse(key)
		if !ok || (q.Name != "" && c.Name != storedName) {
			continue
		}
		c.Name = cmp.Or(q.Name, c.Name)
		if isWanted && caller != c.Key {
			c.Key, c.Hashed = caller, false
		}
		if q.Limits != nil {
			c.Limit = c.chooseLimit(q.Limits(c.Name, c.Key)...)
		}
		counters = append(counters, c)
	}
	return counters
}

// scanStep is how many keys one SCAN looks at, which takes Redis about as long as a full batch does.
const scanStep = 500

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// scanKeys passes all keys under the prefix to step, a few hundred at a time. As with SCAN, a key may come twice.
func (in *Inspector) scanKeys(ctx context.Context, q Query, step func(keys []string) error) error {
	nodes, err := in.masters(ctx)
	if err != nil {
		return err
	}
	var seen int64
	for _, node := range nodes {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var keys []string
			keys, cursor, err = node.Scan(ctx, cursor, globEscaper.Replace(in.prefix)+"{*", scanStep).Result()
			if redis.IsPermissionError(err) {
				return fmt.Errorf("%w; give the user the ACL right +scan", err)
			} else if err != nil {
				return in.explain(err)
			}
			if err := step(keys); err != nil {
				return err
			}
			seen += int64(len(keys))
			if cursor != 0 {
				seen += int64(max(scanStep-len(keys), 0)) // those that are not under the prefix
			}
			if q.Progress != nil {
				q.Progress(seen)
			}
		}
	}
	return ctx.Err()
}

// masters returns a client for each node that holds counters, by address.
func (in *Inspector) masters(ctx context.Context) ([]redis.UniversalClient, error) {
	var mu sync.Mutex
	nodes := map[string]redis.UniversalClient{}
	add := func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes[node.Options().Addr] = node
		return nil
	}
	var err error
	switch c := in.client.(type) {
	case *redis.ClusterClient:
		if err = c.ForEachMaster(ctx, add); redis.IsPermissionError(err) {
			return nil, fmt.Errorf("%w; give the user these ACL rights: %s", err, clusterRules)
		}
	case *redis.Ring:
		err = c.ForEachShard(ctx, add)
	default:
		nodes[""] = c
	}
	var sorted []redis.UniversalClient
	for _, addr := range slices.Sorted(maps.Keys(nodes)) {
		sorted = append(sorted, nodes[addr])
	}
	return sorted, in.explain(err)
}
