package inspect

import (
	"strconv"
	"strings"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// anyLockout makes a Peek honour a stored lockout. Only a charge needs its length.
const anyLockout = 1

// anyCalendar lets a quota end when its counter says, rounded up to a minute. The limit's own
// calendar would be wrong for every customer whom the service anchors at a billing date.
var anyCalendar = algo.Calendar{Unit: algo.Minute}

// unknownLimit returns a spec under which a Peek shows what is stored: all fits, and a bucket does not refill.
func unknownLimit(c *redisstore.Stored) algo.Spec {
	return algo.Spec{Kind: c.Kind, Period: c.Period, Cap: algo.MaxCount, Lockout: anyLockout, Calendar: anyCalendar}
}

// specOf returns what a Peek needs of a limit, from the words that core promises to read back.
// Its Kind is 0 if the limit counts nothing.
func specOf(limit core.Limit) algo.Spec {
	if limit == core.Unlimited() || limit.Validate() != nil {
		return algo.Spec{}
	}
	n, per := limit.Rate()
	spec := algo.Spec{Kind: algo.Sliding, N: n, Cap: n, Period: per.Microseconds(), Calendar: anyCalendar}
	_, options, _ := strings.Cut(limit.String(), " ")
	for kind := algo.Bucket; kind <= algo.InFlight; kind++ {
		if strings.HasPrefix(options, algorithms[kind]) {
			spec.Kind = kind
		}
	}
	if _, rest, ok := strings.Cut(options, " burst "); ok {
		burst, _, _ := strings.Cut(rest, " ")
		spec.Cap, _ = strconv.ParseInt(burst, 10, 64)
	}
	if strings.Contains(options, "lockout ") {
		spec.Lockout = anyLockout
	}
	return spec
}

// specs remembers specOf, for the length of a scan.
type specs map[core.Limit]algo.Spec

// pick returns the one candidate that c can be the counter of, if there is exactly one.
func (s specs) pick(c *redisstore.Stored, candidates []core.Limit) (picked core.Limit, spec algo.Spec) {
	spec = unknownLimit(c)
	for _, limit := range candidates {
		own, ok := s[limit]
		if !ok {
			own = specOf(limit)
			s[limit] = own
		}
		switch {
		case own.Kind != c.Kind || own.Period != c.Period:
		case picked == core.Limit{}:
			picked, spec = limit, own
		case limit != picked && limit.String() != picked.String(): // one zone may be loaded twice
			return core.Limit{}, unknownLimit(c)
		}
	}
	return picked, spec
}
