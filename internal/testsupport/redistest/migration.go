package redistest

import (
	"context"
	"strconv"
)

// A Migration is one slot on its way between two masters.
type Migration struct {
	Slot     int
	From, To *Server

	cluster *Cluster
}

// BeginMigration starts to move key's slot to the master to, or to any other
// master if to is nil. No key moves yet, but the source sends ASK for new ones.
func (c *Cluster) BeginMigration(key string, to *Server) *Migration {
	c.t.Helper()
	m := &Migration{From: c.MasterOf(key), To: to, cluster: c}
	for _, s := range c.masters() {
		if m.To == nil && s != m.From {
			m.To = s
		}
	}
	if m.To == nil {
		c.t.Fatalf("redistest: a migration needs a second master")
	}
	client := m.From.dial()
	defer func() { _ = client.Close() }()
	slot, err := client.ClusterKeySlot(context.Background(), key).Result()
	must(c.t, "find the slot", err)
	m.Slot = int(slot)

	m.setSlot(m.To, "importing", m.From)
	m.setSlot(m.From, "migrating", m.To)
	return m
}

// MoveKeys moves at most n of the slot's keys, and returns how many it found.
func (m *Migration) MoveKeys(n int) int {
	t := m.cluster.t
	t.Helper()
	client := m.From.dial()
	defer func() { _ = client.Close() }()
	keys, err := client.ClusterGetKeysInSlot(context.Background(), m.Slot, n).Result()
	must(t, "list the slot's keys", err)
	if len(keys) > 0 {
		timeout := strconv.FormatInt(patience.Milliseconds(), 10)
		m.From.run(append([]string{"migrate", loopback, strconv.Itoa(m.To.port), "", "0", timeout, "keys"}, keys...)...)
	}
	return len(keys)
}

// Finish moves the remaining keys and tells every master of the new owner.
func (m *Migration) Finish() {
	m.cluster.t.Helper()
	for left := true; left; {
		left = m.MoveKeys(100) > 0
	}
	// The target goes first, or the two would redirect clients to each other.
	m.setSlot(m.To, "node", m.To)
	for _, s := range m.cluster.masters() {
		if s != m.To {
			m.setSlot(s, "node", m.To)
		}
	}
}

func (m *Migration) setSlot(on *Server, state string, node *Server) {
	m.cluster.t.Helper()
	on.run("cluster", "setslot", strconv.Itoa(m.Slot), state, node.nodeID())
}

func (c *Cluster) masters() []*Server {
	c.t.Helper()
	var masters []*Server
	for _, s := range c.answering() {
		if infoField(s.run("info", "replication"), "role") == "master" {
			masters = append(masters, s)
		}
	}
	return masters
}
