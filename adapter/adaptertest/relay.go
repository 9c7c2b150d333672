package adaptertest

import (
	"context"
	"io"
	"net/http"
)

// upstreamHeader is what a proxy or a cache brings along.
var upstreamHeader = http.Header{
	"X-Ratelimit-Limit": {"5000"}, "X-RateLimit-Remaining": {"4999"}, "X-Ratelimit-Reset": {"1", "2"}, "X-Upstream": {"kept"},
}

// relay is a handler that answers with upstreamHeader, on top of the response's headers or in their place.
func relay(clearHeader bool) func(context.Context, string) Action {
	return func(_ context.Context, do string) Action {
		a := Action{ClearHeader: clearHeader, Header: upstreamHeader}
		switch do {
		case "write":
			a.Status, a.Body = http.StatusOK, "ok"
		case "stream":
			a.Kind = Stream
			a.Stream = func(_ io.Writer, flush func() error) { _ = flush() }
		}
		return a
	}
}

func (s *scene) showsOnlyOurs(clearHeader bool) {
	s.serve(App{Router: rules(hourly("outer", 9)), Route: rules(hourly("inner", 3)), Handler: relay(clearHeader)})
	s.get("/open?do=write").is(200).shows("9", "8").has("X-Upstream", "kept")
	s.get("/open?do=stream").is(200).shows("9", "7")
	s.get("/open?do=nothing").is(200).shows("9", "6")
	s.get("/api/items/1?do=write").is(200).shows("3", "2")
}

var relayBehaviours = []behaviour{
	{"a handler's own quota headers give way to ours", func(s *scene) { s.showsOnlyOurs(false) }},
	{"quota headers that a handler clears come back", func(s *scene) { s.showsOnlyOurs(true) }},
}
