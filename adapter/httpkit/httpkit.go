// Package httpkit carries out a [gate.Verdict] on net/http's types. It is for writing the adapter of a framework
// that is built on them; applications do not need it.
package httpkit

import (
	"net/http"

	"github.com/headgate/headgate/gate"
)

// Prepare applies the verdict's headers to w, and returns the request to go on with: a copy of r that has the
// verdict's context, or r itself if there is none. If a handler gets that request, call [HandBack] afterwards.
func Prepare(v *gate.Verdict, w http.ResponseWriter, r *http.Request) *http.Request {
	var values []string
	if v.Context != nil {
		// The copy and the values of three headers fill one of the allocator's size classes.
		both := new(struct {
			request http.Request
			values  [3]string
		})
		both.request = *r.WithContext(v.Context)
		r, values = &both.request, both.values[:0]
	}
	header := w.Header()
	for name, value := range v.Headers() {
		if value == "" {
			delete(header, name)
			continue
		}
		values = append(values, value)
		n := len(values)
		header[name] = values[n-1 : n : n] // capped, so that a handler's Header.Add cannot overwrite the next
	}
	return r
}

// HandBack gives the original request what the handler left on the prepared one. The server deletes an upload's
// temporary files through the original, and tracing middleware reads the route's pattern there.
func HandBack(original, prepared *http.Request) {
	if original == prepared {
		return
	}
	if original.MultipartForm != prepared.MultipartForm {
		original.MultipartForm = prepared.MultipartForm
	}
	if original.Pattern != prepared.Pattern {
		original.Pattern = prepared.Pattern
	}
}

// Respond sends a verdict's Response, after [Prepare].
func Respond(w http.ResponseWriter, response *gate.Response) {
	header := w.Header()
	for name, values := range response.Header {
		if len(values) == 0 {
			delete(header, name)
		} else {
			header[name] = values
		}
	}
	delete(header, "Content-Length") // an earlier middleware may have set it for another body
	w.WriteHeader(response.Status)
	_, _ = w.Write(response.Body) // it fails if the caller has gone, and then there is nobody to tell
}
