package fiberkit

import (
	"bytes"
	"io"

	"github.com/valyala/fasthttp"
)

// adapted reports whether the request came from something other than fasthttp's server, such as Fiber's adaptor for
// net/http. That closes no locals and runs no hijack, so only the closing of a body stream shows a response's end.
func adapted(fast *fasthttp.RequestCtx) bool { return fast.ConnRequestNum() == 0 }

// endWithBody calls done when the response's body has been read or replaced. A status of 0 is yet to be chosen.
func endWithBody(fast *fasthttp.RequestCtx, status int, done func(status int)) {
	onBodyClose(&fast.Response, func() {
		// An error's answer sets its status and then its body. If that is still 200, it may yet change.
		if status == 0 && fast.Response.StatusCode() != fasthttp.StatusOK {
			status = fast.Response.StatusCode()
		}
		done(status)
	})
}

// onBodyClose makes the response's body a stream that calls closed, and leaves its headers as they are.
func onBodyClose(response *fasthttp.Response, closed func()) {
	// Setting a stream closes the one before it, so that one first moves to a response of its own.
	body := &watchedBody{closed: closed}
	swap(&body.owner, response)
	body.Reader = body.owner.BodyStream()
	if body.Reader == nil {
		body.Reader = bytes.NewReader(body.owner.Body())
	}
	response.SetBodyStream(body, 0)
	swap(&body.owner.Header, &response.Header)
	response.SkipBody = body.owner.SkipBody
}

// swap moves two values, which is safe for those that fasthttp forbids to copy: no buffer gets a second owner.
func swap[T any](a, b *T) { *a, *b = *b, *a }

type watchedBody struct {
	io.Reader
	owner  fasthttp.Response
	closed func()
}

func (b *watchedBody) Close() error {
	defer b.closed()
	return b.owner.CloseBodyStream()
}
