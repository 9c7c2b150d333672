package core

import (
	"fmt"
	"strings"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// kindWords are the algorithms' names in a limit's text.
var kindWords = map[algo.Kind]string{
	algo.Bucket:  "token bucket",
	algo.Fixed:   "fixed window",
	algo.Sliding: "sliding window",
	algo.Log:     "sliding log",
	algo.Quota:   "quota",
}

// String returns the limit in words that [ParseLimit] reads back,
// such as "100/minute" or "10/30s token bucket burst 5".
func (l Limit) String() string {
	if l.unlimited {
		return "unlimited"
	}
	if err := l.Validate(); err != nil {
		return err.Error()
	}
	sp := l.spec
	var b strings.Builder
	switch sp.Kind {
	case algo.InFlight:
		fmt.Fprintf(&b, "%d in flight", sp.N)
	case algo.Quota:
		fmt.Fprintf(&b, "%d/%s quota%s", sp.N, periodNames[sp.Calendar.Unit], calendarWords(sp.Calendar))
	case algo.Sliding: // the default goes without saying
		fmt.Fprintf(&b, "%d/%s", sp.N, periodWords(sp.Period))
	default:
		fmt.Fprintf(&b, "%d/%s %s", sp.N, periodWords(sp.Period), kindWords[sp.Kind])
	}
	if sp.Overage() > 0 {
		fmt.Fprintf(&b, " overage %d", sp.Overage())
	} else if sp.Cap != sp.N {
		fmt.Fprintf(&b, " burst %d", sp.Cap)
	}
	if sp.Lockout > 0 {
		b.WriteString(" lockout " + durationWords(duration(sp.Lockout)))
	}
	if sp.Prefetch {
		b.WriteString(" prefetch")
	}
	if sp.Shadow {
		b.WriteString(" shadow")
	}
	return b.String()
}

func calendarWords(c algo.Calendar) (words string) {
	if c.Zone != nil {
		words = " in " + c.Zone.String()
		// A fixed zone's name need not be one that can be looked up.
		if isFixed(c.Zone) {
			words = " in UTC" + strings.TrimSuffix(time.Unix(0, 0).In(c.Zone).Format("-07:00:00"), ":00")
		}
	}
	if c.Anchored {
		words += " anchored " + time.UnixMicro(c.Anchor).UTC().Format(time.RFC3339Nano)
	}
	return words
}

func periodWords(micros int64) string {
	d := duration(micros)
	for _, u := range timeUnits {
		if d == u.length && d >= time.Second {
			return u.names[0]
		}
	}
	return durationWords(d)
}

// durationWords writes d in the largest unit that divides it.
func durationWords(d time.Duration) string {
	u := timeUnits[len(timeUnits)-1]
	for _, u = range timeUnits[1:] { // "14d" reads better than "2w"
		if d%u.length == 0 {
			break
		}
	}
	return fmt.Sprintf("%d%s", d/u.length, u.names[1])
}

// MarshalText returns [Limit.String], or the error of an invalid limit.
func (l Limit) MarshalText() ([]byte, error) {
	if err := l.Validate(); err != nil {
		return nil, err
	}
	return []byte(l.String()), nil
}

// UnmarshalText is [ParseLimit], for flags and configuration files.
func (l *Limit) UnmarshalText(text []byte) error {
	parsed, err := ParseLimit(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}
