package redistest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// A Cluster is a Redis Cluster. It takes a node for failed after two seconds
// and, unlike Redis's default, serves the other slots while one has no master.
type Cluster struct {
	Servers []*Server // The masters at the start, then their replicas.

	t TB
}

// StartCluster starts a cluster whose masters share the slots evenly. It takes
// at least two seconds, for which Redis keeps a new master from serving.
// A failover needs three masters. args are added to each node's command line.
func StartCluster(t TB, masters, replicasEach int, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, Servers: startMany(t, masters*(1+replicasEach), append([]string{
		"--cluster-enabled", "yes",
		"--cluster-announce-ip", loopback,
		"--cluster-node-timeout", "2000",
		"--cluster-require-full-coverage", "no",
		"--cluster-replica-validity-factor", "0",
		"--cluster-allow-replica-migration", "no",
		"--repl-ping-replica-period", "1", // An idle replica is listed only after its first ping.
	}, args...)...)}

	for i, s := range c.Servers[:masters] {
		command := []string{"cluster", "addslots"} // 6.2 has no ADDSLOTSRANGE.
		for slot := i * slotCount / masters; slot < (i+1)*slotCount/masters; slot++ {
			command = append(command, strconv.Itoa(slot))
		}
		_, err := s.query(command...)
		must(t, "assign slots", err)
	}
	c.meet()
	for i, replica := range c.Servers[masters:] {
		replica.run("cluster", "replicate", c.Servers[i%masters].nodeID())
	}
	for _, replica := range c.Servers[masters:] {
		replica.awaitSync()
	}
	for _, s := range c.Servers {
		s.awaitField("cluster_slots_ok", strconv.Itoa(slotCount), "cluster", "info")
		s.awaitField("cluster_state", "ok", "cluster", "info")
		s.awaitNodes("slave", masters*replicasEach)
	}
	return c
}

// meet introduces every pair of nodes, which is quicker than gossip.
func (c *Cluster) meet() {
	c.t.Helper()
	for i, s := range c.Servers {
		// With equal epochs, masters would first have to settle their order.
		s.run("cluster", "set-config-epoch", strconv.Itoa(i+1))
	}
	for i, s := range c.Servers {
		for _, other := range c.Servers[:i] {
			s.run("cluster", "meet", loopback, strconv.Itoa(other.port))
		}
	}
	for _, s := range c.Servers {
		s.awaitNodes("master", len(c.Servers))
	}
}

// Addrs returns the address of each of Servers.
func (c *Cluster) Addrs() []string { return addrsOf(c.Servers) }

// Client returns a new client on default options, closed at cleanup.
func (c *Cluster) Client() *redis.ClusterClient {
	return closeAtCleanup(c.t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()}))
}

// ClientThrough is Client by way of proxies.
func (c *Cluster) ClientThrough(proxies Proxies) *redis.ClusterClient {
	return closeAtCleanup(c.t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), Dialer: proxies.Dial}))
}

// MasterOf returns the node that owns key's slot now. A killed or paused
// master stays the owner until its replica is promoted.
func (c *Cluster) MasterOf(key string) *Server {
	c.t.Helper()
	var reported string
	for _, s := range c.answering() {
		addr, err := s.ownerOf(key)
		must(c.t, "ask "+s.Addr+" for its slots", err)
		if addr == s.Addr {
			return s // A node knows of its own promotion before the others do.
		}
		reported = addr
	}
	i := slices.Index(c.Addrs(), reported)
	if i < 0 {
		c.t.Fatalf("redistest: no node knows the master of %q", key)
	}
	return c.Servers[i]
}

func (c *Cluster) answering() []*Server {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(s *Server) bool { return s.silent.Load() })
}

// ownerOf returns the address of key's master, as this node sees it.
func (s *Server) ownerOf(key string) (string, error) {
	client := s.dial()
	defer func() { _ = client.Close() }()
	slot, err := client.ClusterKeySlot(context.Background(), key).Result()
	if err != nil {
		return "", err
	}
	ranges, err := client.ClusterSlots(context.Background()).Result() //nolint:staticcheck // 6.2 has no CLUSTER SHARDS.
	for _, r := range ranges {
		if r.Start <= int(slot) && int(slot) <= r.End {
			return r.Nodes[0].Addr, nil
		}
	}
	return "", err
}

func (s *Server) nodeID() string {
	s.t.Helper()
	return s.run("cluster", "myid")
}

// awaitNodes waits until this node knows of n nodes with that role.
func (s *Server) awaitNodes(role string, n int) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%s to know %d of role %s", s.Addr, n, role), func() error {
		nodes, err := s.query("cluster", "nodes")
		if err == nil && strings.Count(nodes, role+" ") != n {
			return fmt.Errorf("it knows:\n%s", nodes)
		}
		return err
	})
}
