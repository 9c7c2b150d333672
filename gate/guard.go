package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// Guard is the rules of one middleware, checked and ready to serve. It is for adapters.
type Guard struct {
	config   *Config
	resolver *keyfunc.Resolver
	rules    []guardedRule
	errors   errorLog
}

// A guardedRule is a rule of a guard, with its name quoted ahead for the places where that is sent.
type guardedRule struct {
	Rule
	guard              *Guard
	ietfName, jsonName string
}

// Guard prepares rules that are charged together, all or nothing. It panics on a bad rule, and names it.
func (g *Gate) Guard(rules ...Rule) *Guard {
	if g == nil || g.resolver == nil {
		panic("headgate: the middleware needs a *gate.Gate made by gate.New")
	}
	guard := &Guard{config: &g.config, resolver: g.resolver}
	for i, rule := range rules {
		err := rule.validate()
		if slices.ContainsFunc(rules[:i], func(other Rule) bool { return other.Name == rule.Name }) {
			err = errors.New("another rule of this middleware has the same Name")
		}
		if i == core.MaxChecks {
			err = fmt.Errorf("a middleware takes at most %d rules", core.MaxChecks)
		}
		if err != nil {
			panic(fmt.Sprintf("headgate: rule %q (%d of %d): %v", rule.Name, i+1, len(rules), err))
		}
		jsonName, _ := json.Marshal(rule.Name) // a string always encodes
		guard.rules = append(guard.rules, guardedRule{rule, guard, quoteIETF(rule.Name), string(jsonName)})
	}
	return guard
}

// Decide charges a request under the rules, and returns what the adapter is to do with it. It leaves out the rules under
// which the request with this id has been admitted already, by this guard or another. It does not keep source.
func (g *Guard) Decide(source keyfunc.Source, id RequestID) Verdict {
	req := g.resolver.Request(source)
	if g.config.Skip != nil && g.config.Skip(req) {
		return Verdict{}
	}

	ctx := source.Context()
	decided := newResultContext(ctx, id)
	result := &decided.result
	own, err := g.charge(ctx, req, source, result)
	if err != nil {
		result.replaceOuterHeaders(nil)
		return g.fail(ctx, result, err)
	}
	if len(result.uses) == 0 {
		return Verdict{}
	}

	v := Verdict{Context: decided, result: result}
	if own != nil {
		v.Done, v.WantsStatus = own.close, own.wantsStatus
	}
	if result.repeated && result.decision.Allowed {
		v.Done = g.endRepeat(result, own)
		v.WantsStatus = v.WantsStatus || result.inheritsCountIf()
	}
	// If a function of the user's panics, no adapter gets the verdict, so the request is settled here.
	returned := false
	defer func() {
		if !returned && v.Done != nil {
			v.Done(http.StatusInternalServerError)
		}
	}()
	v.Response = g.announce(decidedSource{source, decided}, result)
	returned = true
	return v
}

// announce tells the hook of a decision, and sets its headers. It returns the answer to a refusal, and otherwise nil.
func (g *Guard) announce(source decidedSource, result *Result) *Response {
	result.coverOuterWaits(http.StatusTooManyRequests)
	if g.config.OnDecision != nil && !result.inheritedAll() {
		g.config.OnDecision(g.resolver.Request(source), result.decision)
	}
	if !result.decision.Allowed {
		return g.refuse(source, result)
	}
	result.showLimits(source)
	result.replaceOuterHeaders(nil)
	return nil
}

// A decidedSource shows a hook the context that the adapter has yet to put on the request, so that From works there.
type decidedSource struct {
	keyfunc.Source
	ctx context.Context
}

func (s decidedSource) Context() context.Context { return s.ctx }

// fail answers a request on which no decision was reached. The error's text stays in the log.
func (g *Guard) fail(ctx context.Context, result *Result, err error) Verdict {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return result.errorVerdict(http.StatusServiceUnavailable) // the caller left or ran out of time: nothing to fix
	}
	g.report(ctx, "a request was turned away because its limit could not be checked", err)
	if errors.Is(err, core.ErrClosed) {
		return result.errorVerdict(http.StatusServiceUnavailable)
	}
	return result.errorVerdict(http.StatusInternalServerError)
}
