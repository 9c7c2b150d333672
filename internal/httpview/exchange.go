package httpview

import (
	"context"
	"net/http"
)

// Exchange is a gate.Exchange over net/http's types, but for Next, which each adapter adds.
type Exchange struct {
	Source
	Writer http.ResponseWriter

	original *http.Request
	derived  http.Request // held here to save an allocation
}

// Keep returns s: net/http never reuses the bytes of a string.
func (*Exchange) Keep(s string) string { return s }

// SetContext replaces Request with a copy that carries ctx.
func (x *Exchange) SetContext(ctx context.Context) {
	x.original = x.Request
	x.derived = *x.Request.WithContext(ctx)
	x.Request = &x.derived
}

// Finish hands back what the handler left on the copy of the request. The server deletes an upload's temporary
// files through the original, and tracing middleware reads the route's pattern there.
func (x *Exchange) Finish() {
	if x.original == nil {
		return
	}
	if x.original.MultipartForm != x.derived.MultipartForm {
		x.original.MultipartForm = x.derived.MultipartForm
	}
	if x.original.Pattern != x.derived.Pattern {
		x.original.Pattern = x.derived.Pattern
	}
}

// SetHeader replaces a response header, or removes it if there are no values.
func (x *Exchange) SetHeader(name string, values []string) {
	if len(values) == 0 {
		delete(x.Writer.Header(), name)
		return
	}
	x.Writer.Header()[name] = values
}

// Respond writes the response.
func (x *Exchange) Respond(status int, body []byte) error {
	x.SetHeader("Content-Length", nil) // an earlier middleware may have set it for another body
	x.Writer.WriteHeader(status)
	_, _ = x.Writer.Write(body) // it fails if the caller has gone, and then there is nobody to tell
	return nil
}
