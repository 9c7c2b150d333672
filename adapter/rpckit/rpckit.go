// Package rpckit puts a [gate.Verdict] into gRPC's terms. It is what the adapters for grpc-go and Connect have in
// common, and imports neither. Applications do not need it.
package rpckit

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// ErrPanicked is for a call's outcome until its handler returns. It has no code, so rules see it as a 500.
var ErrPanicked = errors.New("the handler panicked")

// The codes of gRPC that a refusal can have.
const (
	canceled          = 1
	deadlineExceeded  = 4
	permissionDenied  = 7
	resourceExhausted = 8
	internal          = 13
	unavailable       = 14
)

// Refusal returns the code and message that stand for the verdict's Response. It goes by the decision's reason,
// because the status that Config.Refusal chose is meant for HTTP clients.
func Refusal(ctx context.Context, v *gate.Verdict) (code uint32, message string) {
	d, _ := v.Decision()
	switch {
	case d.Reason == core.OverLimit:
		return resourceExhausted, fmt.Sprintf("the rate limit %q is used up", d.Name)
	case d.Reason == core.TooCostly:
		return resourceExhausted, fmt.Sprintf("the call costs more than the rate limit %q ever allows", d.Name)
	case d.Reason == core.Denied:
		return permissionDenied, "this caller is not allowed"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return deadlineExceeded, ctx.Err().Error()
	case ctx.Err() != nil:
		return canceled, ctx.Err().Error()
	case d.Reason == core.Unavailable || v.Response.Status == http.StatusServiceUnavailable:
		return unavailable, "the rate limit cannot be checked now"
	default:
		return internal, "the rate limit could not be checked"
	}
}

// Metadata returns the verdict's headers, and then those of its Response, that belong in a call's metadata.
// A name with no values is to be removed.
func Metadata(v *gate.Verdict) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		names, values := v.Headers()
		for i, name := range names {
			var lines []string
			if values[i] != "" {
				lines = values[i : i+1 : i+1] // capped, so that a handler's Header.Add cannot overwrite the next
			}
			if isMetadata(name) && !yield(name, lines) {
				return
			}
		}
		if v.Response == nil {
			return
		}
		for name, lines := range v.Response.Header {
			if isMetadata(name) && !yield(name, lines) {
				return
			}
		}
	}
}

// isMetadata is false for the headers that describe an HTTP body, cache entry or connection.
func isMetadata(name string) bool {
	switch name {
	case "Cache-Control", "Connection", "Keep-Alive", "Transfer-Encoding", "Upgrade":
		return false
	default:
		return !strings.HasPrefix(name, "Content-")
	}
}

// StatusOfCode returns the usual HTTP status of a gRPC status code, as grpc-gateway maps it.
// A code that gRPC does not define is 500.
func StatusOfCode(code int) int {
	if code < 0 || code >= len(grpcStatuses) {
		return http.StatusInternalServerError
	}
	return grpcStatuses[code]
}

// statusClientClosedRequest is nginx's, and has no name in net/http.
const statusClientClosedRequest = 499

var grpcStatuses = [...]int{
	0:  http.StatusOK,                  // OK
	1:  statusClientClosedRequest,      // Canceled
	2:  http.StatusInternalServerError, // Unknown
	3:  http.StatusBadRequest,          // InvalidArgument
	4:  http.StatusGatewayTimeout,      // DeadlineExceeded
	5:  http.StatusNotFound,            // NotFound
	6:  http.StatusConflict,            // AlreadyExists
	7:  http.StatusForbidden,           // PermissionDenied
	8:  http.StatusTooManyRequests,     // ResourceExhausted
	9:  http.StatusBadRequest,          // FailedPrecondition
	10: http.StatusConflict,            // Aborted
	11: http.StatusBadRequest,          // OutOfRange
	12: http.StatusNotImplemented,      // Unimplemented
	13: http.StatusInternalServerError, // Internal
	14: http.StatusServiceUnavailable,  // Unavailable
	15: http.StatusInternalServerError, // DataLoss
	16: http.StatusUnauthorized,        // Unauthenticated
}
