package inspect

import (
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
)

// unknownLimit returns a spec under which a Peek shows what is stored: all fits, and a bucket does not refill.
func unknownLimit(c *stored) algo.Spec {
	return algo.Spec{Kind: c.Kind, Period: c.Period, Cap: algo.MaxCount}
}

// specOf returns the spec to Peek under. Its Kind is 0 if the limit counts nothing.
func specOf(limit core.Limit) algo.Spec {
	n, per := limit.Rate()
	// It has no calendar: the limit's own would be wrong for every customer whom the service anchors at a billing date.
	return algo.Spec{Kind: algo.Kind(limit.Kind()), N: n, Cap: limit.Capacity(), Period: per.Microseconds()}
}

// pick returns the one candidate that c can be the counter of, if there is exactly one.
func pick(c *stored, candidates []core.Limit) (picked core.Limit, spec algo.Spec) {
	spec = unknownLimit(c)
	for _, limit := range candidates {
		switch own := specOf(limit); {
		case own.Kind != c.Kind || own.Period != c.Period:
		case picked == core.Limit{}:
			picked, spec = limit, own
		case limit != picked:
			return core.Limit{}, unknownLimit(c)
		}
	}
	return picked, spec
}
