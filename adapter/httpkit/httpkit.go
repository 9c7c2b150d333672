// Package httpkit carries out a [gate.Verdict] on net/http's types. It is for writing the adapter of a framework
// that is built on them; applications do not need it.
package httpkit

import (
	"net/http"
	"reflect"

	"github.com/headgate/headgate/gate"
)

// RequestID identifies a request by its two header maps, for [gate.Guard.Decide]. One of them lasts through
// Request.Clone, and the other through http.TimeoutHandler, whereas a sub-request has a writer and headers of its own.
func RequestID(w http.ResponseWriter, r *http.Request) gate.RequestID {
	return gate.RequestID{
		Request:  reflect.ValueOf(r.Header).UnsafePointer(),
		Response: reflect.ValueOf(w.Header()).UnsafePointer(),
	}
}

// Respond carries out a verdict that has a Response. It returns r with the verdict's context, for a framework that
// shows the request to earlier middleware.
func Respond(v *gate.Verdict, w http.ResponseWriter, r *http.Request) *http.Request {
	header := w.Header()
	setHeaders(header, v)
	for name, values := range v.Response.Header {
		if len(values) == 0 {
			delete(header, name)
		} else {
			header[name] = values
		}
	}
	delete(header, "Content-Length") // an earlier middleware may have set it for another body
	w.WriteHeader(v.Response.Status)
	_, _ = w.Write(v.Response.Body) // it fails if the caller has gone, and then there is nobody to tell
	if v.Context == nil {
		return r
	}
	return r.WithContext(v.Context)
}
