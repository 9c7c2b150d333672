package connectmw

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// refusal returns the error that stands for the verdict's Response.
func refusal(ctx context.Context, v *gate.Verdict) error {
	refused := connect.NewError(describe(ctx, v))
	if wait, ok := v.RetryAfter(); ok {
		if detail, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}); err == nil {
			refused.AddDetail(detail)
		}
	}
	return refused
}

// describe goes by the decision's reason, because the status that Config.Refusal chose is meant for HTTP clients.
func describe(ctx context.Context, v *gate.Verdict) (connect.Code, error) {
	d, _ := v.Decision()
	switch {
	case d.Reason == core.OverLimit:
		return connect.CodeResourceExhausted, fmt.Errorf("the rate limit %q is used up", d.Name)
	case d.Reason == core.TooCostly:
		return connect.CodeResourceExhausted, fmt.Errorf("the call costs more than the rate limit %q ever allows", d.Name)
	case d.Reason == core.Denied:
		return connect.CodePermissionDenied, errors.New("this caller is not allowed")
	case ctx.Err() != nil:
		return codeOf(ctx.Err()), ctx.Err()
	case d.Reason == core.Unavailable || v.Response.Status == http.StatusServiceUnavailable:
		return connect.CodeUnavailable, errors.New("the rate limit cannot be checked now")
	default:
		return connect.CodeInternal, errors.New("the rate limit could not be checked")
	}
}

// setHeaders applies the verdict's headers. It stores their values by appending to values.
func setHeaders(header http.Header, v *gate.Verdict, values []string) {
	for name, value := range v.Headers() {
		switch {
		case value == "":
			delete(header, name)
		case !httpOnly(name):
			values = append(values, value)
			header[name] = slices.Clip(values[len(values)-1:]) // so that a handler's Header.Add cannot overwrite the next
		}
	}
	if v.Response == nil {
		return
	}
	for name, values := range v.Response.Header {
		switch {
		case httpOnly(name):
		case len(values) == 0:
			delete(header, name)
		default:
			header[name] = values
		}
	}
}

// dropDuplicates removes the verdict's headers from a handler's response, which has them if it is another
// service's. Connect would send both sets.
func dropDuplicates(header http.Header, v *gate.Verdict) {
	if len(header) == 0 {
		return
	}
	for name := range v.Headers() {
		if len(header[name]) > 0 { // even a delete of nothing would race on a shared response
			delete(header, name)
		}
	}
}

// httpOnly reports whether a header describes an HTTP body, cache entry or connection, and so is no metadata.
func httpOnly(name string) bool {
	switch name {
	case "Cache-Control", "Connection", "Keep-Alive", "Transfer-Encoding", "Upgrade":
		return true
	default:
		return strings.HasPrefix(name, "Content-")
	}
}
