package redistest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// MasterName is the name under which a Sentinel watches its master.
const MasterName = "headgate"

// A Sentinel is a master, its replica, and one sentinel that promotes the
// replica once the master has been silent for a second.
type Sentinel struct {
	Addr            string  // The sentinel's own.
	Master, Replica *Server // Their roles at the start.

	t TB
}

// StartSentinel returns once the replica is in sync and fit for promotion.
func StartSentinel(t TB) *Sentinel {
	t.Helper()
	master := Start(t)
	replica := Start(t, "--replicaof", loopback, strconv.Itoa(master.port))
	replica.awaitSync()

	watcher := newServer(t)
	watcher.ready = "+monitor master"
	watcher.start(func(port string) []string {
		path := filepath.Join(watcher.dir, "sentinel.conf")
		config := fmt.Appendf(nil, sentinelConfig, loopback, port, MasterName, master.port)
		must(t, "write the sentinel's configuration", os.WriteFile(path, config, 0o600))
		return []string{path, "--sentinel"}
	})

	client := redis.NewSentinelClient(&redis.Options{Addr: watcher.Addr})
	defer func() { _ = client.Close() }()
	await(t, "the sentinel to find the replica", func() error {
		replicas, err := client.Replicas(context.Background(), MasterName).Result()
		if err == nil && (len(replicas) == 0 || replicas[0]["master-link-status"] != "ok") {
			return fmt.Errorf("it knows %v", replicas)
		}
		return err
	})
	return &Sentinel{t: t, Addr: watcher.Addr, Master: master, Replica: replica}
}

const sentinelConfig = `bind %[1]s
port %[2]s
sentinel monitor %[3]s %[1]s %[4]d 1
sentinel down-after-milliseconds %[3]s 1000
sentinel failover-timeout %[3]s 3000
`

// Client returns a new failover client on default options, closed at cleanup.
func (s *Sentinel) Client() *redis.Client {
	options := &redis.FailoverOptions{MasterName: MasterName, SentinelAddrs: []string{s.Addr}}
	return closeAtCleanup(s.t, redis.NewFailoverClient(options))
}
