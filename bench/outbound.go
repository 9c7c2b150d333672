package main

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/outbound"
)

// outboundScenarios time outbound.Transport on a base that answers at once, so that what it adds stands out.
func outboundScenarios() []scenario {
	contenders := []contender{
		{name: "bare RoundTrip", role: baseline, open: func(s setup) decider { return sendThrough(s, instantVendor{}) }},
		transportWith("rate", func(s setup) []core.Check {
			return []core.Check{{Name: "rate", Limit: core.SlidingWindow(s.limit, period)}}
		}),
		transportWith("rate+InFlight", func(s setup) []core.Check {
			return []core.Check{{Name: "rate", Limit: core.SlidingWindow(s.limit, period)}, {Name: "slots", Limit: core.InFlight(100)}}
		}),
	}
	return []scenario{
		{name: "outbound", callers: 1, keys: 1, limit: 1_000_000_000, topology: inProcess, driver: inBulk, contenders: contenders},
		{name: "outbound-redis", callers: 1, keys: 1, limit: 1_000_000_000, topology: standalone, contenders: contenders},
	}
}

func transportWith(name string, checksFor func(setup) []core.Check) contender {
	return contender{name: "headgate/" + name, open: func(s setup) decider {
		checks := checksFor(s)
		return sendThrough(s, &outbound.Transport{
			Base:    instantVendor{},
			Limiter: s.limiter(core.Config{OnFailure: core.FailClosed}), // so that a degraded answer does not count
			Checks:  func(*http.Request) []core.Check { return checks },
		})
	}}
}

func sendThrough(s setup, transport http.RoundTripper) decider {
	req, err := http.NewRequest(http.MethodGet, "http://vendor.invalid/", nil)
	s.check(err)
	return func(context.Context, string) error {
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
}

type instantVendor struct{}

func (instantVendor) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("ok"))}, nil
}
