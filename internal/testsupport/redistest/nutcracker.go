package redistest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A Nutcracker is a sharding proxy (twemproxy) before independent servers.
// It sends a script to the shard of its first key without checking the others,
// and closes the connection on a command that it does not know.
type Nutcracker struct {
	Addr    string
	Servers []*Server
	Proxies Proxies // Before each of Servers; nil unless from StartFaultyNutcracker.

	t TB
}

// StartNutcracker starts the proxy and its shards. With hashTag it places a
// key by the part in {braces}, else by all of it. The program is
// $HEADGATE_TEST_NUTCRACKER, else nutcracker on PATH, else the test is skipped.
func StartNutcracker(t TB, shards int, hashTag bool) *Nutcracker {
	t.Helper()
	n := &Nutcracker{t: t, Servers: startMany(t, shards)}
	n.start(addrsOf(n.Servers), hashTag)
	return n
}

// StartFaultyNutcracker is StartNutcracker with hash tags, and a Proxy before each shard.
// When a Proxy cuts its connection, nutcracker answers the client with an error of its own.
func StartFaultyNutcracker(t TB, shards int) *Nutcracker {
	t.Helper()
	n := &Nutcracker{t: t, Servers: startMany(t, shards)}
	n.Proxies = NewProxies(t, addrsOf(n.Servers)...)
	var addrs []string
	for _, p := range n.Proxies {
		addrs = append(addrs, p.Addr)
	}
	n.start(addrs, true)
	return n
}

func (n *Nutcracker) start(shardAddrs []string, hashTag bool) {
	t := n.t
	t.Helper()
	binary := findBinary(t, nutcrackerEnv, "nutcracker", "/usr/sbin/nutcracker")
	dir := t.TempDir()
	path := filepath.Join(dir, "nutcracker.yml")
	onFreePort(t, "start nutcracker", func(port int) error {
		n.Addr = addrOf(port)
		must(t, "write nutcracker's configuration", os.WriteFile(path, n.config(shardAddrs, hashTag), 0o600))
		// It prints this before it binds, so only a request shows that it is up.
		proc, err := spawn(dir, "started on pid", binary,
			"--conf-file", path, "--output", filepath.Join(dir, logName),
			"--pid-file", filepath.Join(dir, "nutcracker.pid"),
			"--stats-addr", loopback, "--stats-port", strconv.Itoa(port+busOffset))
		if err != nil {
			return err
		}
		t.Cleanup(proc.stop)
		return n.awaitShards(proc)
	})
}

func (n *Nutcracker) config(shardAddrs []string, hashTag bool) []byte {
	// The default hash, FNV, sends keys that differ only at their end to one shard.
	config := fmt.Appendf(nil, "pool:\n  listen: %s\n  redis: true\n  hash: murmur\n", n.Addr)
	if hashTag {
		config = append(config, "  hash_tag: \"{}\"\n"...)
	}
	config = append(config, "  servers:\n"...)
	for i, addr := range shardAddrs {
		config = fmt.Appendf(config, "    - %s:1 shard%d\n", addr, i)
	}
	return config
}

// awaitShards waits until a read through Addr finds a mark left on our shards.
func (n *Nutcracker) awaitShards(proc *process) (exited error) {
	n.t.Helper()
	for _, s := range n.Servers {
		s.run("set", "mark", n.Addr)
	}
	client := newNutcrackerClient(n.Addr)
	defer func() { _ = client.Close() }()
	await(n.t, "nutcracker", func() error {
		if exited = proc.exitError(); exited != nil {
			return nil
		}
		return client.Get(context.Background(), "mark").Err()
	})
	for _, s := range n.Servers {
		s.run("flushall")
	}
	return exited
}

// Client returns a new client of the proxy, closed at cleanup.
func (n *Nutcracker) Client() *redis.Client {
	return closeAtCleanup(n.t, newNutcrackerClient(n.Addr))
}
