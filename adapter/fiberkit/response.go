package fiberkit

import (
	"io"
	"strings"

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

// restoreHeaders undoes what a handler has done to the verdict's headers. A proxy or a cache brings its own,
// and fasthttp's Error and NotModified, which serving a file can call, drop every header.
func restoreHeaders(fast *fasthttp.RequestCtx, verdict *gate.Verdict) {
	header := &fast.Response.Header
	changed := false
	for name, value := range verdict.Headers() {
		lines := header.PeekAll(name)
		intact := len(lines) == 1 && string(lines[0]) == value || len(lines) == 0 && value == ""
		if !intact {
			header.Del(name) // setting replaces only the first line
			changed = true
		}
	}
	if changed {
		setHeaders(fast, verdict)
	}
}

// dropOtherSpellings is for an app that does not normalize names, where a handler's X-RateLimit-Limit is a second header.
func dropOtherSpellings(fast *fasthttp.RequestCtx, verdict *gate.Verdict) {
	var others []string
	for name := range verdict.Headers() {
		fast.Response.Header.VisitAll(func(key, _ []byte) {
			if string(key) != name && strings.EqualFold(string(key), name) {
				others = append(others, string(key))
			}
		})
	}
	for _, name := range others {
		fast.Response.Header.Del(name)
	}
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
	discardUpload(fast)
}

// maxDiscard is net/http's figure. Above it a refused caller could keep the server reading; below it, a new
// connection costs more than the reading does.
const maxDiscard = 256 << 10

// discardUpload deals with a body that no handler will read. Under StreamRequestBody, fasthttp would take what is
// left of it for the connection's next request.
func discardUpload(fast *fasthttp.RequestCtx) {
	if !fast.Request.IsBodyStream() {
		return
	}
	if size := fast.Request.Header.ContentLength(); size < 0 || size > maxDiscard {
		fast.SetConnectionClose()
	} else if _, err := io.Copy(io.Discard, fast.RequestBodyStream()); err != nil {
		fast.SetConnectionClose()
	}
}
