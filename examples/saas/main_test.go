package main

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
	"github.com/headgate/headgate/keyfunc"
)

// billed is recent, so that no period ends during a test.
var billed = time.Now().Add(-time.Hour).Truncate(time.Second)

// start serves one customer, whose API key is "key". Each warning adds the count that it reports to warned.
func start(t *testing.T, config core.Config, p plan, warned *atomic.Int64) string {
	gin.SetMode(gin.TestMode)
	config.Logger = slog.New(slog.DiscardHandler)
	limiter, err := core.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { limiter.Close() })
	g, err := gate.New(gate.Config{Limiter: limiter})
	require.NoError(t, err)
	db := customers{keyfunc.Digest("key"): {"cus_1", p, billed}}
	server := httptest.NewServer(newRouter(g, db, func(_ customer, d core.Decision) { warned.Add(d.Used) }))
	t.Cleanup(server.Close)
	return server.URL
}

func onRedis(t *testing.T) core.Config {
	return core.Config{Redis: redistest.Start(t).Client(), Timeout: 30 * time.Second}
}

func get(t *testing.T, url, key string) (status int, body string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Header.Set("X-API-Key", key)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { assert.NoError(t, response.Body.Close()) }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

type standing struct {
	Used, Remaining int64
	PeriodStart     time.Time `json:"period_start"`
}

func quota(t *testing.T, url string) standing {
	_, body := get(t, url+"/usage", "key")
	var usage struct{ Limits []standing }
	require.NoError(t, json.Unmarshal([]byte(body), &usage))
	require.Len(t, usage.Limits, 2)
	return usage.Limits[1]
}

func TestTwoServersShareTheQuotaAndWarnOnce(t *testing.T) {
	config, small := onRedis(t), plan{perSecond: 100, perMonth: 20}
	var warned, served atomic.Int64
	urls := []string{start(t, config, small, &warned), start(t, config, small, &warned)}
	var wg sync.WaitGroup
	for i := range 30 {
		wg.Go(func() {
			if status, _ := get(t, urls[i%2]+"/v1/reports", "key"); status == http.StatusOK {
				served.Add(1)
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 20, served.Load())
	assert.EqualValues(t, 16, warned.Load())
	assert.Equal(t, standing{Used: 20, PeriodStart: billed.UTC()}, quota(t, urls[0]))

	upgraded := start(t, config, pro, &warned)
	status, _ := get(t, upgraded+"/v1/reports", "key")
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, pro.perMonth-21, quota(t, upgraded).Remaining, "an upgrade keeps the usage")
}

func TestABurstIsRefusedAndCostsNoQuota(t *testing.T) {
	url := start(t, core.Config{}, free, new(atomic.Int64))
	for served := range int64(100) {
		if status, body := get(t, url+"/v1/reports", "key"); status != http.StatusOK {
			assert.Contains(t, body, `["burst"]`)
			assert.GreaterOrEqual(t, served, free.perSecond)
			assert.Equal(t, served, quota(t, url).Used)
			return
		}
	}
	t.Fatal("no request was refused")
}

func TestAnUnknownKeyGetsNothing(t *testing.T) {
	url := start(t, core.Config{}, free, new(atomic.Int64))
	for _, path := range []string{"/v1/reports", "/usage"} {
		status, _ := get(t, url+path, "guess")
		assert.Equal(t, http.StatusUnauthorized, status)
	}
}

func TestAnOutageServesButDoesNotWarn(t *testing.T) {
	server := redistest.Start(t)
	var warned atomic.Int64
	url := start(t, core.Config{Redis: server.Client(), Timeout: 20 * time.Millisecond}, plan{perSecond: 100, perMonth: 5}, &warned)
	server.Pause()
	defer server.Resume()
	for range 5 {
		status, _ := get(t, url+"/v1/reports", "key")
		assert.Equal(t, http.StatusOK, status)
	}
	assert.Zero(t, warned.Load())
}
