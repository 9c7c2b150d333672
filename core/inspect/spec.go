package inspect

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// anyLockout makes a Peek honour a stored lockout. Only a charge needs its length.
const anyLockout = 1

// unknownLimit returns a spec under which a Peek shows what is stored.
func unknownLimit(c *redisstore.Stored) algo.Spec {
	return algo.Spec{
		Kind: c.Kind, Period: c.Period, Cap: algo.MaxCount, Lockout: anyLockout,
		N: 0, // a bucket does not refill
		// A quota stores its own end. The shortest calendar moves that by under a minute, whatever its zone or anchor.
		Calendar: algo.Calendar{Unit: algo.Minute},
	}
}

// specOf returns what a Peek needs of a limit, from the words that core promises to read back.
// Its Kind is 0 if the limit counts nothing.
func specOf(limit core.Limit) algo.Spec {
	if limit == core.Unlimited() || limit.Validate() != nil {
		return algo.Spec{}
	}
	n, per := limit.Rate()
	spec := algo.Spec{Kind: algo.Sliding, N: n, Cap: n, Period: per.Microseconds()}
	_, options, _ := strings.Cut(limit.String(), " ")
	if named := slices.IndexFunc(algorithms[1:], func(name string) bool { return strings.HasPrefix(options, name) }); named >= 0 {
		spec.Kind = algo.Kind(named + 1)
	}
	words := strings.Fields(options)
	for i := 1; i < len(words); i++ {
		switch words[i-1] {
		case "burst":
			spec.Cap, _ = strconv.ParseInt(words[i], 10, 64)
		case "lockout":
			spec.Lockout = anyLockout
		case "anchored":
			anchor, _ := time.Parse(time.RFC3339Nano, words[i])
			spec.Calendar.Anchored, spec.Calendar.Anchor = true, anchor.UnixMicro()
		}
	}
	if spec.Kind == algo.Quota {
		start, _ := limit.PeriodAt(time.Unix(0, 0))
		spec.Calendar.Zone, spec.Calendar.Unit = start.Location(), algo.Minute
		for spec.Calendar.Unit.Span() < spec.Period {
			spec.Calendar.Unit++
		}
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
