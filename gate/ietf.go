package gate

import (
	"fmt"
	"strconv"
	"time"

	"github.com/headgate/headgate/core"
)

// formatIETF returns the fields RateLimit-Policy and RateLimit, which list every limit.
func (r *Result) formatIETF(limits []*use) (policies, states string) {
	policy, state := make([]byte, 0, 128), make([]byte, 0, 128)
	for i, l := range limits {
		if i > 0 {
			policy = append(policy, ", "...)
			state = append(state, ", "...)
		}
		name := l.rule.ietfName
		policy = appendPolicy(append(policy, name...), l.limit, l.decision)
		state = appendParam(append(state, name...), ";r=", l.decision.Remaining)
		state = appendParam(state, ";t=", seconds(r.resetAfter(l.decision)))
	}
	return string(policy), string(state)
}

func appendPolicy(buf []byte, limit *core.Limit, d *core.Decision) []byte {
	quota, window := limit.Rate()
	if limit.Kind() == core.KindQuota {
		start, end := limit.PeriodAt(storeNow(d))
		window = end.Sub(start)
	}
	buf = appendParam(buf, ";q=", quota)
	switch {
	case limit.Kind() == core.KindInFlight:
		return append(buf, `;qu="concurrent-requests"`...)
	case window%time.Second == 0: // the draft has whole seconds only
		return appendParam(buf, ";w=", seconds(window))
	default:
		return buf
	}
}

func appendParam(buf []byte, prefix string, n int64) []byte {
	const maxInteger = 999_999_999_999_999 // of a structured field
	return strconv.AppendInt(append(buf, prefix...), min(n, maxInteger), 10)
}

// quoteIETF returns name as an RFC 9651 string. That holds only printable ASCII, so the rest is percent-encoded.
func quoteIETF(name string) string {
	var printable []byte
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '%' {
			printable = fmt.Appendf(printable, "%%%02X", c)
		} else {
			printable = append(printable, c)
		}
	}
	return strconv.Quote(string(printable))
}
