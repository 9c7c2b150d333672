package gate

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/headgate/headgate/core"
)

// Response is your own answer to a refused request; see [Config.Refusal]. Each field left zero keeps its default.
// The gate only reads it, so one Response can serve many requests.
type Response struct {
	// Status is from 200 to 599. Default: 429, 503 when failing closed, or 403 for a denied caller.
	Status int
	// Header is set on top of Retry-After and the quota headers. A name with no values removes that header.
	Header http.Header
	// Body is sent as text/plain unless Header has a Content-Type. Nil keeps the problem+json body.
	Body []byte
}

const (
	problemJSON  = "application/problem+json"
	problemTypes = `{"type":"https://iana.org/assignments/http-problem-types#`

	overLimitProblem   = problemTypes + `quota-exceeded","title":"Too Many Requests","detail":"The rate limit is used up. Try again later."`
	tooCostlyProblem   = problemTypes + `quota-exceeded","title":"Too Many Requests","detail":"The request costs more than the limit ever allows."`
	deniedProblem      = `{"title":"Forbidden","detail":"This caller is not allowed."`
	unavailableProblem = problemTypes + `temporary-reduced-capacity","title":"Service Unavailable","detail":"The rate limit cannot be checked now. Try again later."`
)

// lineBreaks would split a header in a server that writes values as they are.
var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// refuse returns the answer to a result's refusal, and sets its headers.
func (g *Guard) refuse(source decidedSource, result *Result) *Response {
	d := &result.decision
	var response Response
	if g.config.Refusal != nil {
		response = g.config.Refusal(g.resolver.Request(source), *d)
	}
	if response.Status < 200 || response.Status > 599 {
		switch d.Reason {
		case core.Unavailable:
			response.Status = http.StatusServiceUnavailable
		case core.Denied:
			response.Status = http.StatusForbidden
		default:
			response.Status = http.StatusTooManyRequests
		}
	}
	contentType := "text/plain; charset=utf-8"
	if response.Body == nil {
		contentType, response.Body = problemJSON, result.problem(response.Status)
	}
	response.Header = cleanHeader(response.Header)
	if response.Status != http.StatusTooManyRequests {
		result.coverOuterWaits(response.Status)
	}
	result.showLimits(source)
	result.replaceOuterHeaders(response.Header)
	result.headers.describeBody(contentType)
	if after := retryAfter(d); after > 0 {
		result.headers.set("Retry-After", strconv.FormatInt(after, 10))
	}
	return &response
}

// cleanHeader returns a copy of header that has canonical names and no line breaks.
func cleanHeader(header http.Header) http.Header {
	if len(header) == 0 {
		return nil
	}
	clean := make(http.Header, len(header))
	for name, values := range header {
		own := make([]string, len(values))
		for i, value := range values {
			own[i] = lineBreaks.Replace(value)
		}
		clean[http.CanonicalHeaderKey(name)] = own
	}
	return clean
}

// problem returns the RFC 9457 body of a refusal.
func (r *Result) problem(status int) []byte {
	var opening string
	switch r.decision.Reason {
	case core.Denied:
		opening = deniedProblem
	case core.TooCostly:
		opening = tooCostlyProblem
	case core.Unavailable:
		opening = unavailableProblem
	default:
		opening = overLimitProblem
	}
	body := append(make([]byte, 0, 256), opening...)
	body = strconv.AppendInt(append(body, `,"status":`...), int64(status), 10)
	body = append(body, `,"violated-policies":[`...)
	separator := ""
	for i := range r.uses {
		if u := &r.uses[i]; !u.decision.Allowed {
			body = append(append(body, separator...), u.rule.jsonName...)
			separator = ","
		}
	}
	return append(body, "]}\n"...)
}

func (r *Result) errorVerdict(status int) Verdict {
	body := fmt.Appendf(nil, `{"title":%q,"status":%d}`+"\n", http.StatusText(status), status)
	r.headers.describeBody(problemJSON)
	return Verdict{Response: &Response{Status: status, Body: body}, result: r}
}

// describeBody sets the headers of an answer that the gate gives in the handler's place.
func (h *headerList) describeBody(contentType string) {
	more := 3 + len(cacheOverrides) // with Retry-After
	h.names = slices.Grow(h.names, more)
	h.values = slices.Grow(h.values, more)
	h.set("Content-Type", contentType)
	h.set("Cache-Control", "no-store")
	for _, name := range cacheOverrides {
		h.set(name, "")
	}
}

// cacheOverrides are headers that some cache obeys in place of Cache-Control. Left by an outer
// middleware, one would have it serve this caller's answer to others.
var cacheOverrides = []string{"Expires", "X-Accel-Expires", "Surrogate-Control", "Cdn-Cache-Control", "Cloudflare-Cdn-Cache-Control"}
