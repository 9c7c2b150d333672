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
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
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

func TestEachLockoutWithinADayLastsLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, err := gate.New(gate.Config{})
		require.NoError(t, err)
		defer g.Limiter().Close()
		server := newServer(g)
		try := func(password string) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			server.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/login?account=demo&password="+password, nil))
			return w
		}
		fail := func(times int) {
			for range times {
				require.Equal(t, 401, try(wrong).Code)
			}
		}

		fail(4)
		require.Equal(t, 204, try(right).Code, "a right password at the last try is no lockout")
		for _, minutes := range []int{15, 30, 60, 120, 240, 480, 480} {
			fail(5)
			assert.Equal(t, strconv.Itoa(minutes*60), try(right).Header().Get("Retry-After"))
			time.Sleep(time.Duration(minutes) * time.Minute)
		}
		time.Sleep(24 * time.Hour)
		fail(5)
		assert.Equal(t, "900", try(right).Header().Get("Retry-After"), "a quiet day starts afresh")
	})
}
