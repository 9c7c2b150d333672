package rulesfile

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// A provider shows the gate the running version of one rule.
type provider struct {
	config *Config
	rule   atomic.Pointer[Rule]
}

// wouldDeny makes a shadow rule's denial show as Decision.ShadowRefused.
var wouldDeny = core.FixedWindow(0, time.Minute).Shadow()

func (p *provider) Terms(req keyfunc.Request) (gate.Terms, error) {
	r := p.rule.Load()
	terms := gate.Terms{Key: r.key.f(req), OnFailure: r.onFailure}
	var ip netip.Addr
	if len(r.deny.ranges)+len(r.allow.ranges) > 0 {
		ip = req.ClientIP()
	}
	var err error
	switch {
	case r.deny.has(terms.Key, ip):
		terms.Denied, terms.Limit = !r.shadow, wouldDeny
	case r.allow.has(terms.Key, ip):
		terms.Limit = core.Unlimited()
	default:
		terms.Limit, err = p.limit(r, req, terms.Key)
	}
	return terms, err
}

// limit asks the program only for what can change the answer.
func (p *provider) limit(r *Rule, req keyfunc.Request, key string) (_ core.Limit, err error) {
	plan := ""
	if len(r.plans.order) > 0 && !r.overrides.has(key) {
		if plan, err = p.config.Plan(req); err != nil {
			return core.Limit{}, fmt.Errorf("rulesfile.Config.Plan: %w", err)
		}
	}
	limit := r.limitFor(key, plan)
	if p.config.BillingDate == nil || key == "" || r.key.shared || limit.Kind() != core.KindQuota || limit.IsAnchored() {
		return *limit, nil
	}
	billed, err := p.config.BillingDate(req)
	if err != nil {
		return core.Limit{}, fmt.Errorf("rulesfile.Config.BillingDate: %w", err)
	}
	if billed.IsZero() {
		return *limit, nil
	}
	return limit.AnchoredAt(billed), nil
}

// Check gives a caller who does not fit the key a check with no limit, which Peek and Reset answer with an error.
func (p *provider) Check(caller string) core.Check {
	check, _ := p.rule.Load().Check(caller, "")
	return check
}

func (p *provider) FallbackCheck(ip string) core.Check {
	check, _ := p.rule.Load().FallbackCheck(ip, "")
	return check
}
