package grpcmw

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// refusal returns the error that stands for the verdict's Response.
func refusal(ctx context.Context, v *gate.Verdict) error {
	st := status.New(describe(ctx, v))
	if wait, ok := v.RetryAfter(); ok {
		if detailed, err := st.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}); err == nil {
			st = detailed
		}
	}
	return st.Err()
}

// describe goes by the decision's reason, because the status that Config.Refusal chose is meant for HTTP clients.
func describe(ctx context.Context, v *gate.Verdict) (code codes.Code, message string) {
	d, _ := v.Decision()
	switch {
	case d.Reason == core.OverLimit:
		return codes.ResourceExhausted, fmt.Sprintf("the rate limit %q is used up", d.Name)
	case d.Reason == core.TooCostly:
		return codes.ResourceExhausted, fmt.Sprintf("the call costs more than the rate limit %q ever allows", d.Name)
	case d.Reason == core.Denied:
		return codes.PermissionDenied, "this caller is not allowed"
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Code(), ctx.Err().Error()
	case d.Reason == core.Unavailable || v.Response.Status == http.StatusServiceUnavailable:
		return codes.Unavailable, "the rate limit cannot be checked now"
	default:
		return codes.Internal, "the rate limit could not be checked"
	}
}

// responseMetadata returns the verdict's headers. It stores their values by appending to values.
//
// Metadata that was set cannot be taken back, so call it as late as possible: by then it is empty if an inner
// interceptor has a tighter limit to show. A failed call sends it as trailers, because a client's retry policy
// does not retry a call that has received headers.
func responseMetadata(v *gate.Verdict, values []string) metadata.MD {
	if v.Context == nil && v.Response == nil {
		return nil
	}
	md := metadata.MD{}
	for name, value := range v.Headers() {
		if value != "" && !httpOnly(name) {
			values = append(values, value)
			md[metadataKey(name)] = slices.Clip(values[len(values)-1:])
		}
	}
	if v.Response != nil {
		for name, values := range v.Response.Header {
			md.Delete(name)
			if !httpOnly(name) {
				md.Set(name, values...)
			}
		}
	}
	return md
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
