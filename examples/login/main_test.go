package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/redistest"
)

const right, wrong = "open-sesame", "wrong"

// A visitor comes from an address, through a trusted proxy.
type visitor struct {
	t       *testing.T
	url, ip string
}

func start(t *testing.T, redis *redistest.Server, timeout time.Duration) visitor {
	limiter, err := core.New(core.Config{Redis: redis.Client(), Timeout: timeout, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { limiter.Close() })
	g, err := gate.New(gate.Config{Limiter: limiter, TrustedProxies: []string{"127.0.0.1"}})
	require.NoError(t, err)
	server := httptest.NewServer(newServer(g))
	t.Cleanup(server.Close)
	return visitor{t, server.URL, "203.0.113.1"}
}

func (v visitor) from(ip string) visitor { return visitor{v.t, v.url, ip} }

// gets signs in, checks the status, and returns any Retry-After.
func (v visitor) gets(status int, account, password string) int {
	v.t.Helper()
	form := url.Values{"account": {account}, "password": {password}}.Encode()
	request, err := http.NewRequestWithContext(v.t.Context(), http.MethodPost, v.url+"/login", strings.NewReader(form))
	require.NoError(v.t, err)
	request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "X-Forwarded-For": {v.ip}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(v.t, err)
	require.NoError(v.t, response.Body.Close())
	require.Equal(v.t, status, response.StatusCode)
	wait, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return wait
}

func TestFiveFailuresLockTheAccountInAnySpelling(t *testing.T) {
	v := start(t, redistest.Start(t), time.Minute)
	for i, spelling := range []string{"demo", "Demo", "DEMO", " demo", "demo\t"} {
		v.from(fmt.Sprint("198.51.100.", i)).gets(401, spelling, wrong)
	}
	assert.InDelta(t, 15*60, v.gets(429, "demo", right), 60)
	v.gets(401, "other", wrong)
	v.gets(400, " ", wrong)
}

func TestSuccessClearsTheAccountButNotTheAddress(t *testing.T) {
	v := start(t, redistest.Start(t), time.Minute)
	for range 4 {
		for range 4 {
			v.gets(401, "demo", wrong)
		}
		v.gets(204, "demo", right)
	}
	for i := range 4 { // failures 17 to 20
		v.gets(204, "demo", right)
		v.gets(401, fmt.Sprint("user", i), wrong)
	}
	assert.InDelta(t, 15*60, v.gets(429, "demo", right), 60)
	v.from("198.51.100.1").gets(204, "demo", right)
}

func TestItFailsClosed(t *testing.T) {
	redis := redistest.Start(t)
	v := start(t, redis, 20*time.Millisecond)
	redis.Pause()
	defer redis.Resume()
	v.gets(503, "demo", right)
}
