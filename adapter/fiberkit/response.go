package fiberkit

import (
	"github.com/valyala/fasthttp"

	"github.com/headgate/headgate/gate"
)

func setHeaders(fast *fasthttp.RequestCtx, verdict *gate.Verdict) {
	for name, value := range verdict.Headers() {
		if value == "" {
			fast.Response.Header.Del(name)
		} else {
			fast.Response.Header.SetCanonical([]byte(name), []byte(value))
		}
	}
}

// lostHeaders reports whether the verdict's headers have gone from the response. fasthttp's Error and NotModified,
// which serving a file can call, drop every header.
func lostHeaders(fast *fasthttp.RequestCtx, verdict *gate.Verdict) bool {
	for name, value := range verdict.Headers() {
		if value != "" {
			return fast.Response.Header.Peek(name) == nil
		}
	}
	return false
}

func respond(fast *fasthttp.RequestCtx, response *gate.Response) {
	header := &fast.Response.Header
	for name, values := range response.Header {
		if len(values) == 1 { // Del would also drop every cookie that was set earlier
			header.SetCanonical([]byte(name), []byte(values[0]))
			continue
		}
		header.Del(name)
		for _, value := range values {
			header.Add(name, value)
		}
	}
	fast.SetStatusCode(response.Status)
	fast.SetBody(response.Body) // a copy: Fiber's Send would let later middleware write into the body
}
