package doctest

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
	"github.com/headgate/headgate/nethttp"
)

// The callers need addresses apart from the proxy's, and only Linux routes all of 127.0.0.0/8 by default.
const alice, bob = "127.0.0.2", "127.0.0.3"

func TestProxyRecipes(t *testing.T) {
	for _, proxy := range []struct {
		language string
		start    func(redistest.TB, func(addr string) string) string
		setting  string // the one that makes the recipe safe
	}{
		{"nginx", redistest.StartNginx, "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;"},
		{"haproxy", redistest.StartHAProxy, "option forwardfor"},
	} {
		recipe := readRecipe(t, proxy.language)
		start := func(t *testing.T, recipe string) string {
			service := startService(t)
			return proxy.start(t, func(addr string) string {
				return strings.NewReplacer("listen 80;", "listen "+addr+";", "bind :80\n", "bind "+addr+"\n", "127.0.0.1:8080", service).Replace(recipe)
			})
		}

		t.Run(proxy.language+" gives each caller one counter, whatever it claims", func(t *testing.T) {
			addr := start(t, recipe)
			assert.Equal(t, http.StatusOK, get(t, addr, alice))
			assert.Equal(t, http.StatusTooManyRequests, get(t, addr, alice))
			assert.Equal(t, http.StatusTooManyRequests, get(t, addr, alice, bob))
			assert.Equal(t, http.StatusTooManyRequests, get(t, addr, alice, "192.0.2.1", "192.0.2.2, 127.0.0.1"))
			assert.Equal(t, http.StatusOK, get(t, addr, bob))
		})
		t.Run(proxy.language+" without its setting lets a caller pick its address", func(t *testing.T) {
			addr := start(t, strings.Replace(recipe, proxy.setting, "", 1))
			assert.Equal(t, http.StatusOK, get(t, addr, alice, "192.0.2.1"))
			assert.Equal(t, http.StatusOK, get(t, addr, alice, "192.0.2.2"))
		})
	}
}

func readRecipe(t *testing.T, language string) string {
	text, err := os.ReadFile("../../../docs/proxies.md")
	require.NoError(t, err)
	_, recipe, _ := strings.Cut(string(text), "```"+language+"\n")
	recipe, _, _ = strings.Cut(recipe, "```")
	// With other addresses, the test would not know to replace them with its own.
	require.Regexp(t, `(?s)(listen 80;|bind :80\n).*127\.0\.0\.1:8080`, recipe)
	return recipe
}

// startService returns the address of a service that admits each caller once.
func startService(t *testing.T) string {
	g, err := gate.New(gate.Config{TrustedProxies: []string{"127.0.0.1"}})
	require.NoError(t, err)
	once := nethttp.New(g, gate.Rule{Name: "ip", Limit: core.FixedWindow(1, time.Hour)})
	server := httptest.NewServer(once(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// get returns the status of a request from the caller's address, with a line of X-Forwarded-For for each claim.
func get(t *testing.T, addr, caller string, claims ...string) int {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(caller)}}
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr, nil)
	require.NoError(t, err)
	r.Header["X-Forwarded-For"] = claims
	response, err := client.Do(r)
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}
