package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/rulesfile"
)

func TestTheSampleGivesEachKeyItsLimit(t *testing.T) {
	g, err := gate.New(gate.Config{})
	require.NoError(t, err)
	defer g.Limiter().Close()
	file, err := rulesfile.Open("limits.yaml", rulesfile.Config{Plan: plan})
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	handler := routes(g, file)

	get := func(path, key string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		r.RemoteAddr = "203.0.113.7:1234"
		r.Header.Set("X-API-Key", key)
		handler.ServeHTTP(w, r)
		return w
	}
	for key, policy := range map[string]string{"demo": "10/minute", "demo-pro": "600/minute", "demo-partner": "2000/minute"} {
		assert.Equal(t, http.StatusNoContent, get("/api/search", key).Code)
		assert.Contains(t, get("/api/usage", key).Body.String(), `"policy":"`+policy+`"`)
	}
	assert.Equal(t, http.StatusForbidden, get("/api/search", "demo-leaked").Code)
}
