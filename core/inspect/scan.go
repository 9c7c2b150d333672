package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// scanStep is how many keys one SCAN looks at, which takes Redis about as long as a full batch does.
const scanStep = 500

// callersAtOnce fill about one run of the script.
const callersAtOnce = 250

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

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

// scanKeys calls page after each step with the counters that parse accepts and q picks, perhaps none, and about
// how many keys it looked at. As with SCAN, a counter may come twice.
func (in *Inspector) scanKeys(ctx context.Context, q Query, parse func(key string) (stored, bool), page func(found []stored, looked int) error) error {
	f := newFilter(q.Name, q.Keys)
	var found []stored
	return in.scanPattern(ctx, globEscaper.Replace(in.prefix)+"{"+f.tagPattern()+"}*", func(keys []string, looked int) error {
		found = found[:0]
		for _, key := range keys {
			if c, ok := parse(key); ok && f.admit(&c) {
				found = append(found, c)
			}
		}
		return page(found, looked)
	})
}

// scanPattern is scanKeys for the Redis keys that match a pattern.
func (in *Inspector) scanPattern(ctx context.Context, pattern string, page func(keys []string, looked int) error) error {
	nodes, err := in.masters(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var keys []string
			keys, cursor, err = node.Scan(ctx, cursor, pattern, scanStep).Result()
			if redis.IsPermissionError(err) {
				return fmt.Errorf("%w; give the user the ACL right +scan", err)
			} else if err != nil {
				return in.explain(err)
			}
			looked := len(keys)
			if cursor != 0 {
				looked = max(looked, scanStep)
			}
			if err := page(keys, looked); err != nil {
				return err
			}
		}
	}
	return nil
}

// filter picks counters by name and key, and restores those that were hashed.
type filter struct {
	name, storedName string
	keys             map[string]string // by tag
}

func newFilter(name string, keys []string) filter {
	f := filter{name: name, storedName: name, keys: map[string]string{}}
	if len(name) > redisstore.MaxPart {
		f.storedName = string(redisstore.AppendEscaped(nil, name))
	}
	for _, key := range keys {
		f.keys[redisstore.KeyOf("", &algo.Op{Key: key}).Tag] = key
		if isHash(key) {
			f.keys[key] = key
		}
	}
	return f
}

// tagPattern matches every wanted tag by the end that they share, so that one pass finds them all.
func (f filter) tagPattern() string {
	tags := slices.Collect(maps.Keys(f.keys))
	if len(tags) == 0 {
		return "*"
	}
	end := tags[0]
	for _, tag := range tags {
		for !strings.HasSuffix(tag, end) {
			end = end[1:]
		}
	}
	return "*" + globEscaper.Replace(end)
}

func (f filter) admit(c *stored) bool {
	if f.name != "" {
		if c.Name != f.storedName {
			return false
		}
		c.Name = f.name
	}
	key, wanted := f.keys[c.redisKey.Tag]
	if wanted && key != c.Key {
		c.Key, c.Hashed = key, false
	}
	return wanted || len(f.keys) == 0
}

// each applies mode to each counter on its own, under the spec of the op at its index.
func (in *Inspector) each(ctx context.Context, mode algo.Mode, counters []stored, ops []algo.Op) error {
	// Many callers at once, so that they share round trips on every topology.
	errs := make([]error, min(len(ops), callersAtOnce))
	var next atomic.Int64
	var callers sync.WaitGroup
	for n := range errs {
		callers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(ops) && errs[n] == nil; i = int(next.Add(1)) - 1 {
				_, errs[n] = in.store.DoAt(ctx, mode, counters[i].redisKey, &ops[i])
			}
		})
	}
	callers.Wait()
	for _, err := range errs {
		if err != nil {
			return in.explain(err)
		}
	}
	return nil
}

// explain adds the remedy to an error.
func (in *Inspector) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; %s", err, redisstore.Remedy(err, in.prefix))
}
