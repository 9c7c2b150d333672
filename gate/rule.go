package gate

import (
	"errors"
	"fmt"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// Rule is one limit and whom it applies to. It needs a Name, and exactly one of Limit, LimitFor and Provider.
// Its functions are called on the request's goroutine, for many requests at once.
type Rule struct {
	// Name is the counter's scope: one name on two routes is one counter. Callers see it when they are refused.
	Name string

	// Key says who is calling. Default: the client's IP. A caller whom Key does not know is counted by IP too,
	// apart from every known caller.
	Key keyfunc.Func

	// Limit is what each caller may use.
	Limit core.Limit

	// LimitFor chooses the limit for each request, such as by plan. An error is logged and answered with a 500.
	LimitFor func(keyfunc.Request) (core.Limit, error)

	// Cost is how much of the limit a request uses. 0 means 1, as does a nil Cost; for free requests, use Skip.
	Cost func(keyfunc.Request) int64

	// Estimate takes the place of Cost where only the handler learns the true cost. It is charged in the same way,
	// and stands unless the handler calls [Result.SetCost].
	Estimate func(keyfunc.Request) int64

	// Skip exempts a request from this rule.
	Skip func(keyfunc.Request) bool

	// CountIf counts only the requests whose response has such a status. Every request is charged first and
	// refunded afterwards, so that parallel ones cannot slip through. A panic is a 500, unless a status was sent.
	CountIf func(status int) bool

	// MaxWait holds a request that is over the limit for up to this long, in place of refusing it. One that
	// would have to wait longer is refused at once, as is one that finds MaxQueue (default 100) of its
	// caller's requests waiting in this process.
	MaxWait  time.Duration
	MaxQueue int

	// Private keeps this rule's figures out of the response headers, as a login should. Its refusal still has Retry-After.
	Private bool

	// OnFailure decides while the store is down. Default: the limiter's policy.
	OnFailure core.FailurePolicy

	// Provider takes the place of Key, Limit and LimitFor in a rule that comes from a rules file.
	Provider Provider
}

var clientIP = keyfunc.IP()

// Check returns the counter that the middleware uses for a caller, for the limiter's methods. Name the caller as you
// know it: a user ID, an IP address, an API key; see [keyfunc.Func.Parse]. If [keyfunc.Func.Of] has no key for
// the caller, the check has no limit, which Peek and Reset answer with an error.
// If the rule has LimitFor, set the result's Limit to the caller's.
func (r Rule) Check(key string) core.Check {
	if r.Provider != nil {
		return r.adopt(r.Provider.Check(key))
	}
	return r.check(r.Key.Of(key), keyfunc.StoredKey)
}

// FallbackCheck is [Rule.Check] for the callers at an IP address whom the rule's Key does not know.
func (r Rule) FallbackCheck(ip string) core.Check {
	if r.Provider != nil {
		return r.adopt(r.Provider.FallbackCheck(ip))
	}
	if r.Key == nil {
		return r.Check(ip)
	}
	return r.check(clientIP.Of(ip), keyfunc.FallbackKey)
}

func (r *Rule) check(key string, stored func(key string) string) core.Check {
	if key == "" {
		return core.Check{Name: r.Name}
	}
	return core.Check{Name: r.Name, Key: stored(key), Limit: r.Limit, OnFailure: r.OnFailure}
}

func (r *Rule) validate() error {
	hasLimit := r.Limit != core.Limit{}
	switch {
	case r.Name == "":
		return errors.New("it needs a Name")
	case r.Provider != nil && (hasLimit || r.LimitFor != nil || r.Key != nil):
		return errors.New("its key and limit come from a rules file or another Provider: leave out Key, Limit and LimitFor")
	case hasLimit && r.LimitFor != nil:
		return errors.New("it has both Limit and LimitFor: keep one")
	case r.Cost != nil && r.Estimate != nil:
		return errors.New("it has both Cost and Estimate: keep one")
	case r.MaxWait < 0 || r.MaxQueue < 0:
		return errors.New("its MaxWait and MaxQueue must not be negative")
	case r.Limit.Kind() == core.KindInFlight && (r.MaxWait > 0 || r.CountIf != nil || r.Estimate != nil):
		return errors.New("an InFlight limit takes no MaxWait, CountIf or Estimate")
	case hasLimit:
		return r.Limit.Validate()
	case r.LimitFor == nil && r.Provider == nil:
		return errors.New("it needs a Limit or a LimitFor")
	default:
		return nil
	}
}

// fill sets a zero check to the request's counter and limit under this rule.
func (r *Rule) fill(check *core.Check, req keyfunc.Request, source keyfunc.Source) (err error) {
	if r.Provider != nil {
		terms, err := r.Provider.Terms(req)
		if err != nil {
			return fmt.Errorf("rule %q: %w", r.Name, err)
		}
		if terms.Denied {
			return errDenied
		}
		*check = r.adopt(core.Check{Key: counterKey(terms.Key, req, source), Limit: terms.Limit, OnFailure: terms.OnFailure})
		return nil
	}
	check.Name, check.Limit, check.OnFailure = r.Name, r.Limit, r.OnFailure
	if r.Key == nil {
		check.Key = clientIP(req)
	} else {
		check.Key = counterKey(r.Key(req), req, source)
	}
	if r.LimitFor != nil {
		if check.Limit, err = r.LimitFor(req); err != nil {
			return fmt.Errorf("rule %q: LimitFor: %w", r.Name, err)
		}
	}
	return nil
}

// fillCost adds to a filled check what the request is charged, and how long it may wait.
func (r *Rule) fillCost(check *core.Check, req keyfunc.Request) {
	if r.Cost != nil {
		check.Cost = r.Cost(req)
	} else if r.Estimate != nil {
		check.Cost = r.Estimate(req)
	}
	check.MaxWait, check.MaxQueue = r.MaxWait, r.MaxQueue
	check.Tentative = r.Estimate != nil || r.CountIf != nil
	if r.Provider != nil && check.Limit.Kind() == core.KindInFlight {
		// A file can change to InFlight after validate has run, so drop what slots do not take.
		check.MaxWait = 0
		if r.Estimate != nil {
			check.Cost = 1
		}
	}
}

func counterKey(key string, req keyfunc.Request, source keyfunc.Source) string {
	if key != "" {
		return keyfunc.StoredKey(source.Keep(key))
	}
	return keyfunc.FallbackKey(clientIP(req))
}
