package adaptertest

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
)

// Protocol is the value of the Upgrade header in an [Upgrade].
const Protocol = "echo"

// Kind is a way for a handler to answer.
type Kind int

const (
	// Write sends Status and Body, or nothing at all if Status is 0.
	Write Kind = iota
	// WriteThenPanic is Write, and then a panic.
	WriteThenPanic
	// FrameworkError fails with the framework's own error for Status.
	FrameworkError
	// DomainError fails with [Action.Err], which only App.MapError understands.
	DomainError
	// Stream sends a 200 and runs Action.Stream, in the way that the framework streams.
	Stream
	// Upgrade switches to [Protocol], and runs Talk on the connection.
	Upgrade
	// Reroute gives the request the path Path, and has the router route it again, in the framework's own way.
	Reroute
)

// Action is what a [Harness] makes its handler do.
type Action struct {
	Kind Kind
	// Before it answers, the handler drops every response header if ClearHeader is set, and adds the lines of Header.
	ClearHeader bool
	Header      http.Header

	Path   string
	Status int
	Body   string
	Stream func(w io.Writer, flush func() error)
	Talk   func(net.Conn)
}

type domainError struct{ status int }

func (domainError) Error() string { return "a domain error" }

// Err returns the error of a [DomainError].
func (a Action) Err() error { return domainError{a.Status} }

// mapDomainError is an App.MapError.
func mapDomainError(err error) int {
	e, _ := errors.AsType[domainError](err)
	return e.status
}

// StatusOf is the error handler of a framework that has none: MapError's status, or else 500.
func (app App) StatusOf(err error) int {
	if app.MapError == nil {
		return http.StatusInternalServerError
	}
	return cmp.Or(app.MapError(err), http.StatusInternalServerError)
}

// ServeOrFail is [Action.Serve] and the errors. frameworkError is the framework's own for Status.
func (a Action) ServeOrFail(w http.ResponseWriter, frameworkError error) error {
	switch a.Kind {
	case FrameworkError:
		return frameworkError
	case DomainError:
		return a.Err()
	default:
		a.Serve(w)
		return nil
	}
}

// Serve does any action but the errors and [Reroute], for a framework that is built on net/http.
func (a Action) Serve(w http.ResponseWriter) {
	if a.ClearHeader {
		clear(w.Header())
	}
	for name, lines := range a.Header {
		w.Header()[name] = append(w.Header()[name], lines...)
	}
	switch a.Kind {
	case Stream:
		a.Stream(w, http.NewResponseController(w).Flush)
	case Upgrade:
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		// If the client has gone, Talk finds out.
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+Protocol+"\r\n\r\n")
		a.Talk(conn)
		_ = conn.Close()
	default:
		if a.Status == 0 {
			return
		}
		w.WriteHeader(a.Status)
		_, _ = io.WriteString(w, a.Body)
		if a.Kind == WriteThenPanic {
			panic("after the status")
		}
	}
}
