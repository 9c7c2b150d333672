package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/batcher"
)

// setUpRoot makes the root node, and notes what the client's type tells of the layout.
func (s *Store) setUpRoot() {
	name := "redis"
	switch c := s.cfg.Client.(type) {
	case *redis.ClusterClient:
		name = "cluster"
		s.changeLayout(untestedLayout, sameTag)
	case *redis.Ring:
		name = "ring"
		s.changeLayout(untestedLayout, sameTag)
		s.routed.Store(true)
	case *redis.Client:
		name = c.Options().Addr
	}
	s.root = newNode(s, name)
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

// isClusterRoot reports whether n stands for a Cluster whose slots are not known. Such a node sends no runs.
func (n *node) isClusterRoot() bool {
	_, isCluster := n.store.cfg.Client.(*redis.ClusterClient)
	return isCluster && n == n.store.root
}

// reroute is Send for a Cluster's root node. It loads the slots, and has the callers submit their requests to the right nodes.
func (n *node) reroute(ctx context.Context, requests []*request) error {
	cluster := n.store.cfg.Client.(*redis.ClusterClient)
	if _, err := cluster.MasterForKey(ctx, n.scratchKey()); err != nil {
		err = n.wrap(err)
		failAll(requests, err)
		return err
	}
	n.store.routed.Store(true)
	if len(requests) == 0 {
		return nil // a good probe
	}
	failAll(requests, errResubmit)
	return batcher.ErrNotSent
}

// reloadSlots asks for a Cluster's slots again. go-redis does not after a
// command that it may not retry, and a dead master sends no redirect.
func (s *Store) reloadSlots() {
	if c, ok := s.cfg.Client.(*redis.ClusterClient); ok && s.routed.Load() {
		c.ReloadState(context.Background())
	}
}
