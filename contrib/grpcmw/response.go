package grpcmw

import (
	"context"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/headgate/headgate/adapter/rpckit"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// refusal returns the error that stands for the verdict's Response.
func refusal(ctx context.Context, v *gate.Verdict) error {
	code, message := rpckit.Refusal(ctx, v)
	st := status.New(codes.Code(code), message)
	if d, _ := v.Decision(); d.Reason == core.OverLimit {
		if detailed, err := st.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(d.RetryAfter)}); err == nil {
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
	for name, lines := range rpckit.Metadata(v) {
		if len(lines) == 0 {
			delete(md, metadataKey(name))
		} else {
			md[metadataKey(name)] = lines
		}
	}
	return md
}

// metadataKey returns a header's name in lower case, with no allocation for those of the default dialect.
func metadataKey(name string) string {
	switch name {
	case "X-Ratelimit-Limit":
		return "x-ratelimit-limit"
	case "X-Ratelimit-Remaining":
		return "x-ratelimit-remaining"
	case "X-Ratelimit-Reset":
		return "x-ratelimit-reset"
	default:
		return strings.ToLower(name)
	}
}
