package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// Guard is the rules of one middleware, checked and ready to serve. It is for adapters.
type Guard struct {
	gate   *Gate
	rules  []Rule
	labels map[string]label
	errors errorLog
}

// Guard prepares rules that are charged together, all or nothing. It panics on a bad rule, and names it.
func (g *Gate) Guard(rules ...Rule) *Guard {
	if g == nil || g.resolver == nil {
		panic("headgate: the middleware needs a *gate.Gate made by gate.New")
	}
	guard := &Guard{gate: g, rules: slices.Clone(rules), labels: make(map[string]label, len(rules))}
	for i, rule := range rules {
		err := rule.validate()
		if _, taken := guard.labels[rule.Name]; taken {
			err = errors.New("another rule of this middleware has the same Name")
		}
		if i == core.MaxChecks {
			err = fmt.Errorf("a middleware takes at most %d rules", core.MaxChecks)
		}
		if err != nil {
			panic(fmt.Sprintf("headgate: rule %q (%d of %d): %v", rule.Name, i+1, len(rules), err))
		}
		guard.labels[rule.Name] = newLabel(rule.Name)
	}
	return guard
}

// Decide charges a request under the rules, and returns what the adapter is to do with it. It does not keep source.
func (g *Guard) Decide(source keyfunc.Source) Verdict { return g.DecideOnce(source, RequestID{}) }

// DecideOnce is [Guard.Decide] for a request that may be routed more than once. It leaves out the rules under which
// the request with this id has been admitted already, by this guard or another.
func (g *Guard) DecideOnce(source keyfunc.Source, id RequestID) (v Verdict) {
	config := &g.gate.config
	req := g.gate.resolver.Request(source)
	if config.Skip != nil && config.Skip(req) {
		return v
	}

	ctx := source.Context()
	carrier := newResultContext(ctx, g, id)
	result := &carrier.result
	if err := g.charge(ctx, req, source, result); err != nil {
		v = g.fail(ctx, err)
		v.hideQuota(result)
		return v
	}
	if len(result.uses) == 0 && len(result.inherited) == 0 {
		return v
	}

	v.Context, v.result = carrier, result
	switch {
	case len(result.uses) == 0:
		result.decision = *result.inherited[0].decision
		v.showQuota(source)
	case result.tab == nil:
		g.announce(source, &v)
	default:
		g.announceOrSettle(source, &v)
		v.Done, v.WantsStatus = result.tab.close, result.tab.wantsStatus()
	}
	if result.repeated && v.Response == nil {
		v.Done = result.endRepeat
	}
	return v
}

// announce tells the hook and the caller of a decision.
func (g *Guard) announce(source keyfunc.Source, v *Verdict) {
	v.result.coverOuterWaits(http.StatusTooManyRequests)
	if hook := g.gate.config.OnDecision; hook != nil {
		hook(g.decidedRequest(source, v), v.result.decision)
	}
	if v.result.decision.Allowed {
		v.showQuota(source)
	} else {
		g.refuse(source, v)
	}
}

// announceOrSettle is announce for a request with something to settle. If a function of the user's panics,
// no adapter will get the verdict, so it settles the request itself.
func (g *Guard) announceOrSettle(source keyfunc.Source, v *Verdict) {
	returned := false
	defer func() {
		if !returned {
			v.result.tab.close(http.StatusInternalServerError)
		}
	}()
	g.announce(source, v)
	returned = true
}

func (g *Guard) decidedRequest(source keyfunc.Source, v *Verdict) keyfunc.Request {
	return g.gate.resolver.Request(decidedSource{source, v.Context})
}

// A decidedSource shows a hook the context that the adapter has yet to put on the request, so that From works there.
type decidedSource struct {
	keyfunc.Source
	ctx context.Context
}

func (s decidedSource) Context() context.Context { return s.ctx }

// fail answers a request on which no decision was reached. The error's text stays in the log.
func (g *Guard) fail(ctx context.Context, err error) Verdict {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return errorVerdict(http.StatusServiceUnavailable) // the caller left or ran out of time: nothing to fix
	}
	g.report(ctx, "a request was turned away because its limit could not be checked", err)
	if errors.Is(err, core.ErrClosed) {
		return errorVerdict(http.StatusServiceUnavailable)
	}
	return errorVerdict(http.StatusInternalServerError)
}
