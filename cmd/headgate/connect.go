package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// errURL says no more than this, since the parsers' own errors quote parts of the URL.
var errURL = usage("the Redis URL is malformed, or has an unknown option. It needs a scheme and a host; " +
	"add hosts with ?addr=host:port, and percent-encode any of @ / ? # % in a password")

// defaultTimeouts give up on a dead server in seconds, unless the URL says otherwise.
var defaultTimeouts = map[string]string{"dial_timeout": "3s", "read_timeout": "3s", "max_retries": "-1"}

// dialAttempts is not among those, since older go-redis has no URL option for it.
const dialAttempts = 1

// closeWhenDone makes Ctrl-C prompt: nothing else interrupts a read.
func closeWhenDone(ctx context.Context, client redis.UniversalClient) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = client.Close() })
}

func parseURL(raw string) (*url.URL, error) {
	if raw == "" {
		return nil, usage("which Redis? Pass --redis redis://host:6379, or set REDIS_URL")
	}
	u, err := url.Parse(raw)
	// go-redis would take no host for localhost. A stray @ is the end of a password, whose start passed for the host.
	if err != nil || !redisURL.MatchString(raw) || u.Fragment != "" || strings.Contains(u.Host, ",") || (u.Scheme != "unix" && u.Hostname() == "") {
		return nil, errURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || (u.Scheme != "unix" && strings.Contains(u.Path, "@")) {
		return nil, errURL
	}
	for name, value := range defaultTimeouts {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	u.RawQuery = query.Encode()
	return u, nil
}

// connect returns a client of the right topology. It asks a lone address what it is.
func connect(ctx context.Context, rawURL string) (redis.UniversalClient, error) {
	u, err := parseURL(strings.TrimSpace(rawURL))
	if err != nil {
		return nil, err
	}
	if u.Query().Has("master_name") {
		failover, err := redis.ParseFailoverURL(u.String())
		if err != nil || failover.MasterName == "" || failover.RouteByLatency || failover.RouteRandomly {
			return nil, errURL
		}
		failover.DialerRetries = cmp.Or(failover.DialerRetries, dialAttempts)
		return redis.NewFailoverClient(failover), nil
	}
	plain, plainErr := redis.ParseURL(u.String())
	if plainErr == nil {
		plain.DialerRetries = cmp.Or(plain.DialerRetries, dialAttempts)
		client := redis.NewClient(plain)
		mode, err := modeOf(ctx, client)
		if err == nil && mode != "cluster" && mode != "sentinel" {
			return client, nil
		}
		_ = client.Close()
		if err != nil {
			return nil, err
		} else if mode == "sentinel" {
			return nil, usage("this is a Sentinel: add ?master_name=NAME to the URL")
		}
	}
	cluster, err := redis.ParseClusterURL(u.String())
	if err != nil || (plainErr != nil && len(cluster.Addrs) < 2) {
		return nil, errURL
	}
	cluster.ReadOnly, cluster.RouteByLatency, cluster.RouteRandomly = false, false, false
	cluster.DialerRetries = cmp.Or(cluster.DialerRetries, dialAttempts)
	return redis.NewClusterClient(cluster), nil
}

// modeOf asks with HELLO, which needs no ACL right. A proxy may not know it, and then has no mode.
func modeOf(ctx context.Context, client *redis.Client) (string, error) {
	defer closeWhenDone(ctx, client)()
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	var reply redis.Error
	switch err := client.Process(ctx, hello); {
	case err == nil:
		mode, _ := hello.Val()["mode"].(string)
		return mode, nil
	case redis.IsAuthError(err):
		return "", fmt.Errorf("%s refused the login: check the username and password in the URL", client.Options().Addr)
	case errors.As(err, &reply):
		return "", nil
	default:
		return "", fmt.Errorf("%w; check that it runs at %s, and whether it needs rediss:// for TLS", err, client.Options().Addr)
	}
}
