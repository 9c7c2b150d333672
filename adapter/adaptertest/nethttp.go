package adaptertest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

// httpBehaviours apply only to a framework that is built on net/http.
var httpBehaviours = []behaviour{
	{"CountIf sees a gRPC code's usual status", func(s *scene) {
		headers := map[string]http.Header{
			"ok":      {"Grpc-Status": {"0"}},
			"header":  {"Grpc-Status": {"16"}},
			"trailer": {http.TrailerPrefix + "grpc-status": {"7"}},
			"garbled": {"Grpc-Status": {"x"}},
			"in body": {"Content-Type": {"application/grpc-web+proto"}},
		}
		counter, seen := s.serveWatched(App{Handler: func(_ context.Context, do string) Action {
			return Action{Status: http.StatusOK, Header: headers[do]}
		}})
		for _, do := range []string{"ok", "header", "trailer", "garbled", "in+body"} {
			s.get("/open?do=" + do).is(200)
		}
		s.sees(seen, 200, 401, 403, 500)
		s.settlesAt(2, counter) // the 401, and the call whose outcome is unknown
	}},
	{"each sub-request is charged", func(s *scene) {
		var statuses recorder[int]
		s.serve(App{Router: rules(hourly("ip", 3)), Handler: func(ctx context.Context, do string) Action {
			for i := 0; do == "batch" && i < 3; i++ {
				w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/open", nil)
				r.RemoteAddr = loopback + ":1"
				s.router.ServeHTTP(w, r)
				statuses.add(w.Code)
			}
			return say("ok")
		}})
		s.get("/open?do=batch").is(200)
		assert.Equal(s, []int{200, 200, 429}, statuses.all())
	}},
}

// RunHTTP is [Run] for a framework that is built on net/http, with the behaviours that only those have.
// build returns the router of an app.
func RunHTTP(t *testing.T, build func(App) http.Handler) {
	run(t, func(s *scene, app App, listener net.Listener) {
		s.router = build(app)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s.router}}
		server.Start()
		s.Cleanup(server.Close)
	}, httpBehaviours)
}
