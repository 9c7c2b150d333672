package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// layout says which keys may share a run.
type layout int32

const (
	untestedLayout layout = iota // callers hope for anyKeys, and first contact finds out
	anyKeys                      // one server
	sameTag                      // Cluster, Ring, or a proxy that honours hash tags
	singleKey                    // a proxy that does not
)

// group is the same for keys that may go together.
func (l layout) group(k Key) string {
	switch l {
	case sameTag:
		return k.Tag
	case singleKey:
		return k.Text
	default:
		return ""
	}
}

// joins reports whether all the keys may go together.
func (l layout) joins(keys []Key) bool {
	return !slices.ContainsFunc(keys, func(k Key) bool { return l.group(k) != l.group(keys[0]) })
}

// nextGroup splits the indexes in todo into the group to send next and the rest.
// The largest allowance goes last. It is the one that others share, and a call that is refused earlier never touches it.
func (l layout) nextGroup(todo []int, ops []algo.Op, keys []Key) (next, rest []int) {
	groupOf := func(i int) string { return l.group(keys[i]) }
	if !slices.ContainsFunc(todo, func(i int) bool { return groupOf(i) != groupOf(todo[0]) }) {
		return todo, nil
	}
	largest := map[string]int64{}
	for _, i := range todo {
		largest[groupOf(i)] = max(largest[groupOf(i)], ops[i].Cap)
	}
	first := slices.MinFunc(todo, func(i, j int) int { return cmp.Compare(largest[groupOf(i)], largest[groupOf(j)]) })
	for _, i := range todo {
		if groupOf(i) == groupOf(first) {
			next = append(next, i)
		} else {
			rest = append(rest, i)
		}
	}
	return next, rest
}

func (s *Store) currentLayout() layout { return layout(s.layout.Load()) }

// changeLayout reports whether the layout was from, and so is to now.
func (s *Store) changeLayout(from, to layout) bool {
	return s.layout.CompareAndSwap(int32(from), int32(to))
}

func (s *Store) layoutFor(t terms) layout {
	if t.oneKey {
		return singleKey
	}
	return s.currentLayout()
}

// learnLayout finds out what is behind a plain client, unless that is known.
func (s *Store) learnLayout(ctx context.Context, client redis.UniversalClient) (layout, error) {
	for _, guess := range []layout{anyKeys, sameTag} {
		if s.currentLayout() != untestedLayout {
			break
		}
		right, err := s.tryLayout(ctx, client, guess)
		if err != nil {
			return untestedLayout, err
		}
		if right {
			s.changeLayout(untestedLayout, guess)
		}
	}
	s.changeLayout(untestedLayout, singleKey)
	return s.currentLayout(), nil
}

// tryLayout tests a guess. A sharding proxy routes a script by its first key and says nothing of the
// rest, and no reply names it. So this leaves a marker, and looks for it by way of other first keys.
func (s *Store) tryLayout(ctx context.Context, client redis.UniversalClient, guess layout) (right bool, err error) {
	const looks = 24 // two shards pass for one, once in 2^24
	const (
		put  = "return redis.call('SET', KEYS[1], '1', 'PX', '5000')"
		look = "return redis.call('MGET', KEYS[2])[1] or '0'"
		drop = "return redis.call('UNLINK', KEYS[1])"
	)
	tag := rand.Text()
	marker := scratchKey(s.cfg.Prefix, tag)
	pipe := client.Pipeline()
	first := pipe.Eval(ctx, put, []string{marker})
	seen := make([]*redis.Cmd, looks)
	for i := range seen {
		if guess == anyKeys {
			tag = rand.Text()
		}
		seen[i] = pipe.Eval(ctx, look, []string{scratchKey(s.cfg.Prefix, tag), marker})
	}
	pipe.Eval(ctx, drop, []string{marker})
	_, _ = pipe.Exec(ctx) // each command has its own error
	if err := first.Err(); err != nil {
		return false, err
	}
	right = true
	for _, cmd := range seen {
		if err := cmd.Err(); err != nil && !isCrossSlot(err) {
			return false, err
		}
		right = right && cmd.Val() == "1"
	}
	return right, nil
}
