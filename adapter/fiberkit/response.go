package fiberkit

import (
	"io"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/headgate/headgate/gate"
)

func setHeaders(fast *fasthttp.RequestCtx, verdict *gate.Verdict) {
	names, values := verdict.Headers()
	for i, name := range names {
		if values[i] == "" {
			fast.Response.Header.Del(name)
		} else {
			fast.Response.Header.SetCanonical([]byte(name), []byte(values[i]))
		}
	}
}

// restoreHeaders undoes what a handler has done to the verdict's headers. A proxy or a cache brings its own,
// and fasthttp's Error and NotModified, which serving a file can call, drop every header.
func restoreHeaders(fast *fasthttp.RequestCtx, verdict *gate.Verdict) {
	names, values := verdict.Headers()
	header := &fast.Response.Header
	intact := 0          // how many were found as setHeaders left them, and in its order
	var changed []string // the names of any other lines of theirs, as they are spelled
	header.VisitAll(func(key, value []byte) {
		if intact < len(names) && string(key) == names[intact] && string(value) == values[intact] {
			intact++
		} else if slices.ContainsFunc(names, func(name string) bool { return len(name) == len(key) && strings.EqualFold(name, string(key)) }) {
			changed = append(changed, string(key))
		}
	})
	for _, key := range changed {
		header.Del(key) // setting would replace only the first line
	}
	if changed != nil || intact < len(names) {
		setHeaders(fast, verdict)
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
