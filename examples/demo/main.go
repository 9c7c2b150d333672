// Demo starts a rate-limited server, sends it a burst and prints the answers.
// It counts in this process, or in Redis when REDIS_URL is set.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/nethttp"
)

const (
	perMinute = 5
	burst     = 7
)

func main() {
	if err := run(log.New(os.Stdout, "", 0), os.Getenv("REDIS_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(out *log.Logger, redisURL string) error {
	// A prefix of its own lets each run start with a full allowance.
	config := core.Config{Prefix: "headgate-demo-" + rand.Text()[:8]}
	if redisURL == "" {
		out.Println("Counting in this process. Set REDIS_URL to count in Redis.")
	} else {
		rdb, err := connect(redisURL)
		if err != nil {
			return fmt.Errorf("REDIS_URL: %w", err)
		}
		defer func() { _ = rdb.Close() }()
		config.Redis = rdb
		out.Printf("Counting in Redis at %s.", rdb.Options().Addr)
	}

	limiter, err := core.New(config)
	if err != nil {
		return err
	}
	defer func() { _ = limiter.Close() }()
	g, err := gate.New(gate.Config{Limiter: limiter})
	if err != nil {
		return err
	}
	limit := nethttp.New(g, gate.Rule{Name: "ip", Limit: core.TokenBucket(perMinute, time.Minute)})
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "hello")
	})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: limit(hello), ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // If it fails, so does the burst.
	defer func() { _ = server.Close() }()

	url := "http://" + listener.Addr().String()
	out.Printf("%s allows each address %d requests a minute. Sending %d.\n\n", url, perMinute, burst)
	return sendBurst(out, url)
}

// connect checks that Redis answers. A service would not need to, as the
// limiter falls back by itself, but the demo should count where it says.
func connect(redisURL string) (*redis.Client, error) {
	options, err := redis.ParseURL(redisURL)
	if err != nil {
		// The parser's own message can quote a password.
		return nil, errors.New("want a URL like redis://localhost:6379/0")
	}
	rdb := redis.NewClient(options)
	if err := rdb.Ping(context.Background()).Err(); err != nil {
		return nil, errors.Join(err, rdb.Close())
	}
	return rdb, nil
}
