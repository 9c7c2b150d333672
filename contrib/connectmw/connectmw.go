// Package connectmw is Headgate's interceptor for Connect handlers, in the Connect, gRPC and gRPC-Web protocols.
//
// Rules see a call as a request whose path is the procedure, such as "/shop.v1.Orders/List".
package connectmw

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/headgate/headgate/adapter/rpckit"
	"github.com/headgate/headgate/gate"
)

// New returns an interceptor that charges each call under the rules together, all or nothing. A stream is charged
// once, as it opens, and holds an in-flight slot until its handler returns. On a client, it does nothing.
//
// A rule's Request.Native is the [connect.AnyRequest] of a unary call, or a stream's [connect.StreamingHandlerConn].
// It panics on a bad rule, and names it.
func New(g *gate.Gate, rules ...gate.Rule) connect.Interceptor {
	return interceptor{g.Guard(rules...)}
}

type interceptor struct{ guard *gate.Guard }

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, err error) {
		if req.Spec().IsClient {
			return next(ctx, req)
		}
		s := &source{ctx: ctx, call: req, method: req.HTTPMethod(), header: req.Header()}
		v := i.guard.Decide(s, gate.RequestID{})
		err = rpckit.ErrPanicked
		defer func() {
			settle(&v, err)
			// Responses and errors may be shared between calls, so the headers go on the call itself.
			if call, ok := connect.CallInfoForHandlerContext(ctx); ok {
				setHeaders(call.ResponseHeader(), &v, s.method)
			}
			if err == nil && res != nil {
				dropDuplicates(res.Header(), &v)
			}
		}()
		if v.Response != nil {
			return nil, refusal(ctx, &v)
		}
		return next(cmp.Or(v.Context, ctx), req)
	}
}

func (i interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) (err error) {
		s := &source{ctx: ctx, call: conn, method: http.MethodPost, header: conn.RequestHeader()}
		v := i.guard.Decide(s, gate.RequestID{})
		err = rpckit.ErrPanicked
		defer func() { settle(&v, err) }()
		setHeaders(conn.ResponseHeader(), &v, s.method)
		if v.Response != nil {
			return refusal(ctx, &v)
		}
		return next(cmp.Or(v.Context, ctx), conn)
	}
}

func (interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// settle tells the verdict how the call ended.
func settle(v *gate.Verdict, err error) {
	switch {
	case v.Done == nil:
	case err == nil:
		v.Done(http.StatusOK)
	case connect.IsNotModifiedError(err):
		v.Done(http.StatusNotModified)
	default:
		v.Done(rpckit.StatusOfCode(int(codeOf(err))))
	}
}

// codeOf returns the code that the client gets for err. Unlike [connect.CodeOf], it knows a context's errors.
func codeOf(err error) connect.Code {
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		return coded.Code()
	}
	switch {
	case errors.Is(err, context.Canceled):
		return connect.CodeCanceled
	case errors.Is(err, context.DeadlineExceeded):
		return connect.CodeDeadlineExceeded
	default:
		return connect.CodeUnknown
	}
}
