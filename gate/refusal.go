package gate

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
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

// refuse gives a verdict the answer to its result's refusal.
func (g *Guard) refuse(source keyfunc.Source, v *Verdict) {
	result := v.result
	d := &result.decision
	var response Response
	if refusal := g.gate.config.Refusal; refusal != nil {
		response = refusal(g.decidedRequest(source, v), *d)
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
		contentType, response.Body = problemJSON, g.problem(response.Status, result)
	}
	response.Header = cleanHeader(response.Header)
	if response.Status != http.StatusTooManyRequests {
		result.coverOuterWaits(response.Status)
	}
	v.showQuota(source)
	v.respond(&response, contentType)
	if after, ok := retryAfter(d); ok {
		v.setHeader("Retry-After", strconv.FormatInt(after, 10))
	}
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
func (g *Guard) problem(status int, result *Result) []byte {
	var opening string
	switch result.decision.Reason {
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
	for _, use := range result.uses {
		if !use.decision.Allowed {
			body = append(append(body, separator...), g.labels[use.rule.Name].json...)
			separator = ","
		}
	}
	return append(body, "]}\n"...)
}

func errorVerdict(status int) (v Verdict) {
	body := fmt.Appendf(nil, `{"title":%q,"status":%d}`+"\n", http.StatusText(status), status)
	v.respond(&Response{Status: status, Body: body}, problemJSON)
	return v
}
