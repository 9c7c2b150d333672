package rulesfile

import (
	"fmt"
	"net/netip"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/clientip"
	"github.com/headgate/headgate/keyfunc"
)

// Rule is one rule of a [Set], for tools to look at. To enforce one, use [File.Rule].
type Rule struct {
	name      string
	line      int
	key       key
	limit     *core.Limit
	plans     table
	overrides table
	allow     callers
	deny      callers
	shadow    bool
	prefetch  bool
	onFailure core.FailurePolicy
}

// Name returns the rule's name.
func (r *Rule) Name() string { return r.name }

// Plans returns the names of the rule's plans, in the file's order.
func (r *Rule) Plans() []string { return append([]string(nil), r.plans.order...) }

// Check returns a caller's counter, for Peek and Reset. Name the caller as an operator knows them: a user ID, an
// IP address, an API key or its digest, or for a joined key its parts with "|" between them.
//
// The limit is the caller's override, or else the plan's, or else the rule's own; plan may be "". Allow and deny
// lists are left to [Rule.Listed], and a quota has no billing date. The error is for a caller that does not fit
// the rule's key, such as a user ID under "key: ip".
func (r *Rule) Check(caller, plan string) (core.Check, error) {
	key, err := r.keyOf(caller)
	if err != nil {
		return core.Check{}, fmt.Errorf("rule %q: %w", r.name, err)
	}
	return r.check(keyfunc.StoredKey(key), plan), nil
}

// FallbackCheck is [Rule.Check] for the callers at an IP address whom the rule's key does not know.
func (r *Rule) FallbackCheck(ip, plan string) (core.Check, error) {
	if r.key.shared && !r.key.joined { // such a key knows everyone
		return r.Check(ip, plan)
	}
	key, err := keyfunc.IP().Parse(ip)
	if err != nil {
		return core.Check{}, fmt.Errorf("rule %q: %w", r.name, err)
	}
	return r.check(keyfunc.FallbackKey(key), plan), nil
}

// LimitOf returns the limit of a stored counter, whose key is a [core.Check]'s Key; plan may be "".
func (r *Rule) LimitOf(storedKey, plan string) core.Limit {
	return *r.limitFor(keyfunc.CallerKey(storedKey), plan)
}

// Listed reports whether a caller, named as for [Rule.Check], is on the deny list or else on the allow list.
// The lists' addresses are consulted only if the rule's key is the IP address.
func (r *Rule) Listed(caller string) (denied, allowed bool) {
	key, err := r.keyOf(caller)
	if err != nil {
		return false, false
	}
	var ip netip.Addr
	if prefix, err := clientip.ParseClients(caller); err == nil && r.key.shared {
		ip = prefix.Addr()
	}
	denied = r.deny.has(key, ip)
	return denied, !denied && r.allow.has(key, ip)
}

func (r *Rule) keyOf(caller string) (string, error) {
	key, err := r.key.f.Parse(caller)
	if r.key.mayBeRenamed(caller, err) && r.key.f.Of(caller) != "" { // Of gives "" if caller could be a secret
		return r.key.asWritten(caller), nil
	}
	return key, err
}

func (r *Rule) limitFor(key, plan string) *core.Limit {
	if override, ok := r.overrides.entries[key]; ok {
		return override.limit
	}
	if entry, ok := r.plans.entries[plan]; ok {
		return entry.limit
	}
	return r.limit
}

func (r *Rule) check(storedKey, plan string) core.Check {
	return core.Check{Name: r.name, Key: storedKey, Limit: r.LimitOf(storedKey, plan), OnFailure: r.onFailure}
}
