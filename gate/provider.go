package gate

import (
	"context"
	"errors"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// Provider gives a rule the terms that can change while it serves. Package rulesfile implements it;
// applications rarely need to. It is called for many requests at once.
type Provider interface {
	// Terms is called once for each request, so that its answer can come from one version of the rule.
	Terms(keyfunc.Request) (Terms, error)
	// Check and FallbackCheck answer the [Rule] methods of the same names.
	Check(caller string) core.Check
	FallbackCheck(ip string) core.Check
}

// Terms is what a [Provider] sets for one request.
type Terms struct {
	// Key is the caller's, as a [keyfunc.Func] returns it: "" is an unknown caller.
	Key   string
	Limit core.Limit
	// OnFailure, if nil, is the rule's own.
	OnFailure core.FailurePolicy
	// Denied refuses the request with 403, without asking the store. The other fields are then ignored.
	Denied bool
}

// errDenied carries [Terms.Denied] out of fill, at no cost to other rules.
var errDenied = errors.New("denied")

// adopt gives a provider's check the rule's name, and its failure policy if the check has none.
func (r *Rule) adopt(check core.Check) core.Check {
	check.Name = r.Name
	if check.OnFailure == nil {
		check.OnFailure = r.OnFailure
	}
	return check
}

// deny makes a rule's denial the only decision, and tells the limiter's hooks of it.
func (r *Result) deny(ctx context.Context, rule *guardedRule) {
	r.decision = core.Decision{Name: rule.Name, Reason: core.Denied}
	r.uses = append(r.uses[:0], use{rule: rule, limit: new(core.Unlimited()), decision: &r.decision})
	rule.guard.config.Limiter.ReportDenial(ctx, rule.Name)
}
