package connectmw

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/headgate/headgate/adapter/rpckit"
	"github.com/headgate/headgate/gate"
)

// refusal returns the error that stands for the verdict's Response.
func refusal(ctx context.Context, v *gate.Verdict) error {
	code, message := rpckit.Refusal(ctx, v)
	refused := connect.NewError(connect.Code(code), errors.New(message))
	if wait, ok := v.RetryAfter(); ok {
		if detail, err := connect.NewErrorDetail(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}); err == nil {
			refused.AddDetail(detail)
		}
	}
	return refused
}

// setHeaders applies the verdict's headers.
func setHeaders(header http.Header, v *gate.Verdict, method string) {
	names, values := v.Headers()
	for i, name := range names {
		switch {
		case values[i] == "":
			delete(header, name)
		case rpckit.IsMetadata(name), name == "Cache-Control" && method == http.MethodGet: // a cache may keep a GET
			header[name] = values[i : i+1 : i+1] // capped, so that a handler's Header.Add cannot overwrite the next
		}
	}
	if v.Response == nil {
		return
	}
	for name, values := range v.Response.Header {
		switch {
		case !rpckit.IsMetadata(name):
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
	names, _ := v.Headers()
	for _, name := range names {
		if len(header[name]) > 0 { // even a delete of nothing would race on a shared response
			delete(header, name)
		}
	}
}
