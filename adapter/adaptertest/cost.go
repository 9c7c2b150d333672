package adaptertest

import (
	"context"
	"io"
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// tokens charges an estimate of 40, out of 100.
func tokens() gate.Rule {
	rule := hourly("tokens", 100)
	rule.Estimate = func(keyfunc.Request) int64 { return 40 }
	return rule
}

// setCost is a handler whose "do" is the true cost.
func (s *scene) setCost(ctx context.Context, do string) Action {
	if cost, err := strconv.ParseInt(do, 10, 64); err == nil {
		assert.NoError(s, gate.From(ctx).SetCost("tokens", 99), "only the last one counts")
		assert.NoError(s, gate.From(ctx).SetCost("tokens", cost))
	}
	return say("ok")
}

// streamThenSetCost is a handler whose stream turns out to have cost 7.
func (s *scene) streamThenSetCost(ctx context.Context, _ string) Action {
	result := gate.From(ctx)
	return Action{Kind: Stream, Stream: func(w io.Writer, flush func() error) {
		s.drip(w, flush)
		assert.NoError(s, result.SetCost("tokens", 7))
	}}
}

var costBehaviours = []behaviour{
	{"SetCost gives back what was overestimated", func(s *scene) {
		calls := hourly("calls", 1000)
		s.serve(App{Router: rules(calls, tokens()), Group: rules(hourly("inner", 1000)), Handler: s.setCost})
		s.get("/api/list?do=5").is(200).shows("100", "60")
		s.get("/open?do=0").is(200).shows("100", "55")
		s.get("/open").is(200).shows("100", "55")
		assert.EqualValues(s, 45, s.used(tokens().Check(loopback)), "an estimate stands unless it is corrected")
		assert.EqualValues(s, 3, s.used(calls.Check(loopback)))
	}},
	{"an overrun becomes debt", func(s *scene) {
		s.serve(App{Router: rules(tokens()), Handler: s.setCost})
		s.get("/open?do=130").is(200)
		s.get("/open").is(429).shows("100", "0")
		assert.EqualValues(s, 130, s.used(tokens().Check(loopback)))
	}},
	{"SetCost at the end of a stream", func(s *scene) {
		s.serve(App{Router: rules(tokens()), Handler: s.streamThenSetCost})
		body := s.stream()
		assert.EqualValues(s, 40, s.used(tokens().Check(loopback)))
		s.finish(body)
		s.settlesAt(7, tokens().Check(loopback))
	}},
	{"SetCost after the client hung up", func(s *scene) {
		s.serve(App{Router: rules(tokens(), slots(1)), Handler: s.streamThenSetCost})
		require.NoError(s, s.stream().Close())
		s.settlesAt(7, tokens().Check(loopback))
		s.settlesAt(0, slots(1).Check(loopback))
	}},
	{"a true cost survives an error and a panic, but not a refund", func(s *scene) {
		rule := tokens()
		rule.CountIf = func(status int) bool { return status != 404 }
		s.serve(App{Router: rules(rule), Handler: func(ctx context.Context, do string) Action {
			s.setCost(ctx, "3")
			return s.act(ctx, do)
		}})
		s.get("/open?do=fail:400").is(400)
		s.get("/open?do=panic").is(500)
		s.get("/open?do=fail:404").is(404)
		assert.EqualValues(s, 6, s.used(rule.Check(loopback)))
	}},
	{"a bad SetCost says why, and changes nothing", func(s *scene) {
		s.serve(App{
			Router: rules(tokens(), hourly("beside", 5)), Group: rules(hourly("alone", 5)),
			Handler: func(ctx context.Context, _ string) Action {
				result := gate.From(ctx)
				assert.ErrorContains(s, result.SetCost("typo", 1), `no rule named "typo"`)
				assert.ErrorContains(s, result.SetCost("beside", 1), "Estimate")
				assert.ErrorContains(s, result.SetCost("alone", 1), "Estimate")
				assert.ErrorContains(s, result.SetCost("tokens", -1), "must be from 0")
				assert.ErrorContains(s, result.SetCost("tokens", core.MaxCount+1), "must be from 0")
				return say("ok")
			},
		})
		s.get("/api/list").is(200)
		assert.EqualValues(s, 40, s.used(tokens().Check(loopback)))
	}},
}
