package grpcmw

import (
	"context"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/headgate/headgate/adapter/rpckit"
	"github.com/headgate/headgate/gate"
)

// refusal returns the error that stands for the verdict's Response.
func refusal(ctx context.Context, v *gate.Verdict) error {
	code, message := rpckit.Refusal(ctx, v)
	st := status.New(codes.Code(code), message)
	if wait, ok := v.RetryAfter(); ok {
		if detailed, err := st.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}); err == nil {
			st = detailed
		}
	}
	return st.Err()
}

// responseMetadata returns the verdict's headers.
//
// Metadata that was set cannot be taken back, so call it as late as possible: by then it is empty if an inner
// interceptor has a tighter limit to show. A failed call sends it as trailers, because a client's retry policy
// does not retry a call that has received headers.
func responseMetadata(v *gate.Verdict) metadata.MD {
	if v.Context == nil && v.Response == nil {
		return nil
	}
	md := metadata.MD{}
	names, values := v.Headers()
	for i, name := range names {
		if values[i] != "" && rpckit.IsMetadata(name) {
			md[metadataKey(name)] = values[i : i+1 : i+1]
		}
	}
	if v.Response != nil {
		for name, values := range v.Response.Header {
			md.Delete(name)
			if rpckit.IsMetadata(name) {
				md.Set(name, values...)
			}
		}
	}
	return md
}
