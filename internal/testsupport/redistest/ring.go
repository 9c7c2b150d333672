package redistest

import (
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Ring is independent servers among which the client spreads keys.
type Ring struct {
	Servers []*Server

	t TB
}

// StartRing starts n shards.
func StartRing(t TB, n int) *Ring {
	t.Helper()
	return &Ring{t: t, Servers: startMany(t, n)}
}

// Addrs returns the address of each of Servers.
func (r *Ring) Addrs() []string { return addrsOf(r.Servers) }

// Client returns a new client on default options, closed at cleanup. Shards
// are named by position, so a key lands on the same one in every run.
func (r *Ring) Client() *redis.Ring {
	return closeAtCleanup(r.t, redis.NewRing(r.options()))
}

// ClientThrough is Client by way of proxies. It never drops a shard that
// fails, since that would start the shard's keys afresh on another.
func (r *Ring) ClientThrough(proxies Proxies) *redis.Ring {
	options := r.options()
	options.Dialer = proxies.Dial
	options.HeartbeatFrequency = time.Hour
	return closeAtCleanup(r.t, redis.NewRing(options))
}

func (r *Ring) options() *redis.RingOptions {
	shards := map[string]string{}
	for i, s := range r.Servers {
		shards["shard"+strconv.Itoa(i)] = s.Addr
	}
	return &redis.RingOptions{Addrs: shards}
}
