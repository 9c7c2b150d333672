package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// survey notes what the client's type tells, and names the root node.
func (s *Store) survey() string {
	switch c := s.cfg.Client.(type) {
	case *redis.ClusterClient:
		s.layout.Store(int32(sameTag))
		return "cluster"
	case *redis.Ring:
		s.layout.Store(int32(sameTag))
		s.routed.Store(true)
		return "ring"
	case *redis.Client:
		return c.Options().Addr
	default:
		return "redis"
	}
}

// Owner returns the server that holds key, or nil if that is not known. A plain client is not sharded.
func Owner(ctx context.Context, client redis.UniversalClient, key string) (server *redis.Client, sharded bool) {
	switch c := client.(type) {
	case *redis.ClusterClient:
		server, _ = c.MasterForKey(ctx, key)
	case *redis.Ring:
		server, _ = c.GetShardClientForKey(key)
	default:
		return nil, false
	}
	return server, true
}

// nodeFor returns the node that holds key. A Cluster's keys go to the root node until go-redis has
// the slots, since asking it before then would block.
func (s *Store) nodeFor(key string) *node {
	if !s.routed.Load() {
		return s.root
	}
	server, _ := Owner(context.Background(), s.cfg.Client, key)
	if server == nil {
		return s.root // sending there reports the cause
	}
	addr := server.Options().Addr
	s.mu.RLock()
	n := s.nodes[addr]
	s.mu.RUnlock()
	if n != nil {
		return n
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return s.root
	}
	if s.nodes[addr] == nil {
		s.nodes[addr] = newNode(s, addr)
	}
	return s.nodes[addr]
}

// learnSlots loads a Cluster's slots if n is its root node, which sends nothing itself.
func (n *node) learnSlots(ctx context.Context) (mustRoute bool, err error) {
	s := n.store
	c, ok := s.cfg.Client.(*redis.ClusterClient)
	if !ok || n != s.root {
		return false, nil
	}
	if _, err := c.MasterForKey(ctx, n.scratchKey()); err != nil {
		return true, n.wrap(err)
	}
	s.routed.Store(true)
	return true, nil
}

// reloadSlots asks for a Cluster's slots again. go-redis does not after a
// command that it may not retry, and a dead master sends no redirect.
func (s *Store) reloadSlots() {
	if c, ok := s.cfg.Client.(*redis.ClusterClient); ok && s.routed.Load() {
		c.ReloadState(context.Background())
	}
}
