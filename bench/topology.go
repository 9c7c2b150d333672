package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// A topology starts the servers that all contenders of a scenario share.
type topology func(*scope) backend

type backend struct {
	masters []*redistest.Server
	hasAOF  bool
	// connect returns a new client on default options, closed with the scope.
	connect func(*scope) redis.UniversalClient
}

func inProcess(*scope) backend {
	return backend{connect: func(*scope) redis.UniversalClient { return nil }}
}

func standalone(sc *scope) backend {
	server := redistest.Start(sc)
	return reachedAt(server.Addr, server)
}

// withAOF is one server whose append-only file is never rewritten, so that the
// file's growth is all that was written to it.
func withAOF(sc *scope) backend {
	server := redistest.Start(sc, "--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-percentage", "0")
	b := reachedAt(server.Addr, server)
	b.hasAOF = true
	return b
}

// linkOf adds a delay to each round trip.
func linkOf(delay time.Duration) topology {
	return func(sc *scope) backend {
		server := redistest.Start(sc)
		proxy := redistest.NewProxy(sc, server.Addr)
		proxy.Delay(delay)
		return reachedAt(proxy.Addr, server)
	}
}

func reachedAt(addr string, server *redistest.Server) backend {
	return backend{
		masters: []*redistest.Server{server},
		connect: func(sc *scope) redis.UniversalClient { return dial(sc, addr) },
	}
}

func dial(sc *scope, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	sc.closeLater(client)
	return client
}

func cluster(sc *scope) backend {
	c := redistest.StartCluster(sc, 3, 0)
	return backend{
		masters: c.Servers,
		connect: func(sc *scope) redis.UniversalClient {
			client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()})
			sc.closeLater(client)
			return client
		},
	}
}

// flush is synchronous, so that the next run does not pay for freeing the keys.
func (b backend) flush(sc *scope) {
	for _, server := range b.masters {
		sc.check(dial(sc, server.Addr).Do(context.Background(), "flushall", "sync").Err())
	}
}

// bytesPerKey is the median MEMORY USAGE of some hundred counters, or NaN if it finds none.
func (b backend) bytesPerKey(sc *scope) float64 {
	ctx, client := context.Background(), dial(sc, b.masters[0].Addr)
	names, _, err := client.Scan(ctx, 0, "*"+keyStart+"*", 300).Result()
	sc.check(err)
	if len(names) == 0 {
		return math.NaN()
	}
	var sizes []int64
	for _, name := range names {
		size, err := client.MemoryUsage(ctx, name).Result()
		if !errors.Is(err, redis.Nil) { // It may have gone since.
			sc.check(err)
		}
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	return float64(sizes[len(sizes)/2])
}

func (b backend) cpu() time.Duration {
	var total time.Duration
	for _, server := range b.masters {
		total += server.CPU()
	}
	return total
}

// scriptCalls is how many scripts the masters say that they have run. Every limiter
// here decides by script. Redis's total would also count the commands inside them.
func (b backend) scriptCalls(sc *scope) int64 {
	var total int64
	for _, server := range b.masters {
		info := dial(sc, server.Addr).InfoMap(context.Background(), "commandstats")
		sc.check(info.Err())
		for _, command := range []string{"eval", "evalsha", "eval_ro", "evalsha_ro"} {
			stats := info.Item("Commandstats", "cmdstat_"+command)
			if stats == "" {
				continue
			}
			var calls int64
			_, err := fmt.Sscanf(stats, "calls=%d", &calls)
			sc.check(err)
			total += calls
		}
	}
	return total
}

// aofSize is the length of the append-only file in bytes, or NaN if there is none.
func (b backend) aofSize(sc *scope) float64 {
	if !b.hasAOF {
		return math.NaN()
	}
	info := dial(sc, b.masters[0].Addr).InfoMap(context.Background(), "persistence")
	sc.check(info.Err())
	size, err := strconv.ParseFloat(info.Item("Persistence", "aof_current_size"), 64)
	sc.check(err)
	return size
}
