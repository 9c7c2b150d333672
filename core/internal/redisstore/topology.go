package redisstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

// grain says which keys may share a script call.
type grain int32

const (
	unknown   grain = iota // callers hope for anyKeys, and a worker finds out
	anyKeys                // one server
	sameTag                // Cluster, Ring, or a proxy that honours hash tags
	singleKey              // a proxy that does not
)

// group is the same for keys that may go together.
func (g grain) group(c counter) string {
	switch g {
	case sameTag:
		return c.tag
	case singleKey:
		return c.key
	default:
		return ""
	}
}

func (g grain) joins(keys []counter) bool {
	return !slices.ContainsFunc(keys[1:], func(c counter) bool { return g.group(c) != g.group(keys[0]) })
}

// split returns the indexes of each group's keys.
func (g grain) split(keys []counter) (groups [][]int) {
	for i, c := range keys {
		at := slices.IndexFunc(groups, func(group []int) bool { return g.group(keys[group[0]]) == g.group(c) })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], i)
	}
	return groups
}

func (s *Store) grainFor(solo bool) grain {
	if solo {
		return singleKey
	}
	return grain(s.grain.Load())
}

// survey notes what the client's type tells, and names the root lane.
func (s *Store) survey() string {
	switch c := s.cfg.Client.(type) {
	case *redis.ClusterClient:
		s.grain.Store(int32(sameTag))
		return "cluster"
	case *redis.Ring:
		s.grain.Store(int32(sameTag))
		s.routed.Store(true)
		return "ring"
	case *redis.Client:
		return c.Options().Addr
	default:
		return "redis"
	}
}

// owner returns the node that holds key, or nil if that is not known. A plain client is not sharded.
func (s *Store) owner(ctx context.Context, key string) (node *redis.Client, sharded bool) {
	switch c := s.cfg.Client.(type) {
	case *redis.ClusterClient:
		node, _ = c.MasterForKey(ctx, key)
	case *redis.Ring:
		node, _ = c.GetShardClientForKey(key)
	default:
		return nil, false
	}
	return node, true
}

// laneFor never blocks: a Cluster's keys take the root lane until its slots are known.
func (s *Store) laneFor(key string) *lane {
	if !s.routed.Load() {
		return s.root
	}
	node, _ := s.owner(context.Background(), key)
	if node == nil {
		return s.root // sending there reports the cause
	}
	addr := node.Options().Addr
	l, ok := s.lanes.Load(addr)
	if !ok {
		l, _ = s.lanes.LoadOrStore(addr, newLane(s, addr))
	}
	return l.(*lane)
}

// learnSlots loads a Cluster's layout, and returns errRegroup once keys can be routed by it.
func (s *Store) learnSlots(ctx context.Context, key string) error {
	c, ok := s.cfg.Client.(*redis.ClusterClient)
	if !ok {
		return nil
	}
	if _, err := c.MasterForKey(ctx, key); err != nil {
		return err
	}
	s.routed.Store(true)
	return errRegroup
}

// reloadSlots asks for a Cluster's layout again. go-redis does not after a
// command that it may not retry, and a dead master sends no redirect.
func (s *Store) reloadSlots() {
	if c, ok := s.cfg.Client.(*redis.ClusterClient); ok && s.routed.Load() {
		c.ReloadState(context.Background())
	}
}

// learnGrain finds out what is behind a plain client. A sharding proxy routes
// a script by its first key and says nothing of the rest, and no reply names
// it. So this leaves a marker, and looks for it by way of other first keys.
func (s *Store) learnGrain(ctx context.Context, client redis.UniversalClient) error {
	const looks = 24 // two shards pass for one, once in 2^24
	const (
		put  = "return redis.call('SET', KEYS[1], '1', 'PX', '5000')"
		look = "return redis.call('MGET', KEYS[2])[1] or '0'"
		drop = "return redis.call('UNLINK', KEYS[1])"
	)
	name := func(tag string) string { return fmt.Sprintf("%s{%s}%s:r", s.cfg.Prefix, tag, rand.Text()) }
	found := singleKey
	for _, try := range []grain{anyKeys, sameTag} {
		tag := rand.Text()
		marker, pipe := name(tag), client.Pipeline()
		first := pipe.Eval(ctx, put, []string{marker})
		seen := make([]*redis.Cmd, looks)
		for i := range seen {
			if try == anyKeys {
				tag = rand.Text()
			}
			seen[i] = pipe.Eval(ctx, look, []string{name(tag), marker})
		}
		pipe.Eval(ctx, drop, []string{marker})
		_, _ = pipe.Exec(ctx) // each command has its own error
		if err := first.Err(); err != nil {
			return err
		}
		everywhere := true
		for _, cmd := range seen {
			if err := cmd.Err(); err != nil && !redis.HasErrorPrefix(err, "CROSSSLOT") {
				return err
			}
			everywhere = everywhere && cmd.Val() == "1"
		}
		if everywhere {
			found = try
			break
		}
	}
	s.grain.CompareAndSwap(int32(unknown), int32(found))
	return nil
}
