package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

type gateway struct {
	*testing.T
	url    string
	hungUp chan struct{} // gets a value for each completion whose context ends
}

func start(t *testing.T, upstream model) gateway {
	// A year in place of a minute, so that the refill does not move the figures.
	original := tokens
	tokens.Limit = core.TokenBucket(10_000, 365*24*time.Hour)
	t.Cleanup(func() { tokens = original })

	limiter, err := core.New(core.Config{Redis: redistest.Start(t).Client(), Timeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { limiter.Close() })
	g, err := gate.New(gate.Config{Limiter: limiter})
	require.NoError(t, err)
	handler, hungUp := newHandler(g, upstream), make(chan struct{}, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			context.AfterFunc(r.Context(), func() { hungUp <- struct{}{} })
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return gateway{t, server.URL, hungUp}
}

func (g gateway) call(status int, key, method, path, body string) io.ReadCloser {
	g.Helper()
	request, err := http.NewRequestWithContext(g.Context(), method, g.url+path, strings.NewReader(body))
	require.NoError(g, err)
	request.Header.Set("X-API-Key", key)
	response, err := http.DefaultClient.Do(request)
	require.NoError(g, err)
	require.Equal(g, status, response.StatusCode)
	return response.Body
}

// complete asks for an estimate of 1 + maxTokens.
func (g gateway) complete(status int, key string, maxTokens int) io.ReadCloser {
	g.Helper()
	return g.call(status, key, http.MethodPost, "/v1/complete", fmt.Sprintf(`{"prompt":"a b c","max_tokens":%d}`, maxTokens))
}

func (g gateway) read(body io.ReadCloser) string {
	text, err := io.ReadAll(body)
	require.NoError(g, errors.Join(err, body.Close()))
	return string(text)
}

// used returns the tokens and streams that /v1/usage shows.
func (g gateway) used() [2]int64 {
	var usage struct{ Limits []struct{ Used int64 } }
	require.NoError(g, json.Unmarshal([]byte(g.read(g.call(200, "demo", http.MethodGet, "/v1/usage", ""))), &usage))
	return [2]int64{usage.Limits[1].Used, usage.Limits[2].Used}
}

// paused returns a model that stops after its first word until resume is called, and then has used 250 tokens.
func paused(t *testing.T) (upstream model, resume func()) {
	pause, resume := context.WithCancel(t.Context())
	return func(ctx context.Context, _ completion, emit func(string)) (int64, error) {
		emit("first")
		<-pause.Done()
		emit("last")
		return 250, ctx.Err()
	}, resume
}

func TestTheTrueTokensReplaceTheEstimate(t *testing.T) {
	g := start(t, parrot)
	assert.Equal(t, "event: text\ndata: \"a\"\n\nevent: text\ndata: \"b\"\n\nevent: text\ndata: \"c\"\n\n", g.read(g.complete(200, "demo", 4000)))
	assert.Equal(t, [2]int64{6, 0}, g.used())
	g.read(g.complete(400, "demo", -1))
	g.read(g.complete(401, "guess", 1))
}

func TestFourStreamsAtOncePerOrganisation(t *testing.T) {
	upstream, resume := paused(t)
	g := start(t, upstream)
	var open []io.ReadCloser
	for range 4 {
		open = append(open, g.complete(200, "demo", 999))
	}
	assert.Contains(t, g.read(g.complete(429, "demo", 999)), `["streams"]`)
	assert.Equal(t, [2]int64{4000, 4}, g.used())
	open = append(open, g.complete(200, "demo-2", 999))

	resume()
	for _, body := range open {
		assert.Contains(t, g.read(body), "last")
	}
	assert.Equal(t, [2]int64{1000, 0}, g.used())
}

func TestHangingUpDodgesNoTokens(t *testing.T) {
	upstream, resume := paused(t)
	g := start(t, upstream)
	require.NoError(t, g.complete(200, "demo", 9).Close())
	<-g.hungUp
	resume()
	assert.Eventually(t, func() bool { return g.used() == [2]int64{250, 0} }, 30*time.Second, 100*time.Millisecond)
}

func TestAnOverrunBlocksTheNextRequest(t *testing.T) {
	g := start(t, func(context.Context, completion, func(string)) (int64, error) { return 12_000, nil })
	g.read(g.complete(200, "demo", 1))
	assert.Contains(t, g.read(g.complete(429, "demo", 1)), `["tokens"]`)
}

func TestAFailedModelCostsNothingUnlessItHadStarted(t *testing.T) {
	g := start(t, func(_ context.Context, c completion, emit func(string)) (int64, error) {
		if c.MaxTokens > 1 {
			emit("first")
		}
		return 0, io.ErrUnexpectedEOF
	})
	g.read(g.complete(502, "demo", 1))
	assert.Contains(t, g.read(g.complete(200, "demo", 99)), "event: error")
	assert.Equal(t, [2]int64{100, 0}, g.used())
}

func TestSixtyRequestsAMinute(t *testing.T) {
	g := start(t, func(context.Context, completion, func(string)) (int64, error) { return 1, nil })
	for range 60 {
		g.read(g.complete(200, "demo", 1))
	}
	assert.Contains(t, g.read(g.complete(429, "demo", 1)), `["requests"]`)
}
