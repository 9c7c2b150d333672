package connectmw

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/headgate/headgate/adapter/rpckit"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// refusal returns the error that stands for the verdict's Response.
func refusal(ctx context.Context, v *gate.Verdict) error {
	code, message := rpckit.Refusal(ctx, v)
	refused := connect.NewError(connect.Code(code), errors.New(message))
	if d, _ := v.Decision(); d.Reason == core.OverLimit {
		if detail, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(d.RetryAfter)}); err == nil {
			refused.AddDetail(detail)
		}
	}
	return refused
}

// setHeaders applies the verdict's headers.
func setHeaders(header http.Header, v *gate.Verdict, method string) {
	for name, lines := range rpckit.Metadata(v) {
		if len(lines) == 0 {
			delete(header, name)
		} else {
			header[name] = lines
		}
	}
	if v.Response != nil && method == http.MethodGet { // a cache may keep a GET
		header.Set("Cache-Control", "no-store")
	}
}

// dropDuplicates removes the verdict's headers from a handler's response, which has them if it is another
// service's. Connect would send both sets.
func dropDuplicates(header http.Header, v *gate.Verdict) {
	if len(header) == 0 {
		return
	}
	names, _ := v.Headers()
	for _, name := range names {
		if len(header[name]) > 0 { // even a delete of nothing would race on a shared response
			delete(header, name)
		}
	}
}
