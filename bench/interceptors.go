package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/headgate/headgate/contrib/connectmw"
	"github.com/headgate/headgate/contrib/grpcmw"
	"github.com/headgate/headgate/core"
)

// interceptorScenario sets what each interceptor adds to a bare call beside what the net/http adapter adds to one.
// As there, the request is reused and no transport runs.
func interceptorScenario() scenario {
	return scenario{
		name: "interceptors", callers: 1, keys: 10_000, limit: 100_000, topology: inProcess, driver: inBulk,
		contenders: slices.Concat(
			[]contender{
				{name: "bare nethttp", role: baseline, build: func(setup) app { return newNetHTTP() }},
				onNetHTTP.withHeadgate("headgate/nethttp", core.SlidingWindow).as(rival),
			},
			bareAndLimited("grpc-unary", grpcUnary), bareAndLimited("grpc-stream", grpcStream),
			bareAndLimited("connect-unary", connectUnary), bareAndLimited("connect-stream", connectStream),
		),
		basis: byAddedTime, target: noMoreThanNetHTTP,
	}
}

var noMoreThanNetHTTP = target{text: "adds no more than nethttp", needs: []role{rival, baseline}, met: func(c comparison) bool {
	return c.added(c.ours) <= comparison{baseline: c.rivalBaseline}.added(c.rival)
}}

func bareAndLimited(protocol string, open func(s setup, limited bool) decider) []contender {
	return []contender{
		{name: "bare " + protocol, protocol: protocol, role: baseline, open: func(s setup) decider { return open(s, false) }},
		{name: "headgate/" + protocol, protocol: protocol, open: func(s setup) decider { return open(s, true) }},
	}
}

const procedure = "/bench.Service/Call"

// pooled gives concurrent callers a decider each, since each decider reuses one request.
func pooled(newDecider func() decider) decider {
	pool := sync.Pool{New: func() any { return newDecider() }}
	return func(ctx context.Context, key string) error {
		decide := pool.Get().(decider)
		defer pool.Put(decide)
		return decide(ctx, key)
	}
}

func rpcOutcome(err error) error {
	if err != nil && (status.Code(err) == codes.ResourceExhausted || connect.CodeOf(err) == connect.CodeResourceExhausted) {
		return errRefused
	}
	return err
}

// grpcContext returns a call's context, and the value of its keyHeader.
func grpcContext() (ctx context.Context, key []string) {
	md := metadata.Pairs(":authority", "example.com", "content-type", "application/grpc", "user-agent", "grpc-go", keyHeader, "")
	ctx = metadata.NewIncomingContext(context.Background(), md)
	return grpc.NewContextWithServerTransportStream(ctx, nullTransport{}), md.Get(keyHeader)
}

// A nullTransport drops a unary call's metadata.
type nullTransport struct{ grpc.ServerTransportStream }

func (nullTransport) SetHeader(metadata.MD) error  { return nil }
func (nullTransport) SetTrailer(metadata.MD) error { return nil }

// A nullStream drops a stream's metadata and messages.
type nullStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *nullStream) Context() context.Context  { return s.ctx }
func (*nullStream) SetHeader(metadata.MD) error { return nil }
func (*nullStream) SetTrailer(metadata.MD)      {}
func (*nullStream) SendMsg(any) error           { return nil }

func grpcUnary(s setup, limited bool) decider {
	intercept := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return handler(ctx, req)
	}
	if limited {
		intercept = grpcmw.Unary(s.gateAndRule(core.SlidingWindow))
	}
	return pooled(func() decider {
		ctx, header := grpcContext()
		info := &grpc.UnaryServerInfo{FullMethod: procedure}
		return func(_ context.Context, key string) error {
			header[0] = key
			_, err := intercept(ctx, nil, info, func(_ context.Context, req any) (any, error) { return req, nil })
			return rpcOutcome(err)
		}
	})
}

func grpcStream(s setup, limited bool) decider {
	intercept := func(server any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return handler(server, ss)
	}
	if limited {
		intercept = grpcmw.Stream(s.gateAndRule(core.SlidingWindow))
	}
	return pooled(func() decider {
		ctx, header := grpcContext()
		stream, info := &nullStream{ctx: ctx}, &grpc.StreamServerInfo{FullMethod: procedure}
		return func(_ context.Context, key string) error {
			header[0] = key
			return rpcOutcome(intercept(nil, stream, info, func(_ any, ss grpc.ServerStream) error { return ss.SendMsg(nil) }))
		}
	})
}

// connectCall returns the arguments that a real handler got, because only Connect can make them.
func connectCall(s setup) (ctx context.Context, req connect.AnyRequest, info connect.CallInfo) {
	handler := connect.NewUnaryHandler(procedure, func(c context.Context, r *connect.Request[emptypb.Empty]) (*connect.Response[emptypb.Empty], error) {
		ctx, req = c, r
		return connect.NewResponse(r.Msg), nil
	})
	r := httptest.NewRequest(http.MethodPost, procedure, strings.NewReader(""))
	r.Header.Set("Content-Type", "application/proto")
	r.Header.Set(keyHeader, "")
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	s.check(statusOutcome(w.Code))
	info, _ = connect.CallInfoForHandlerContext(ctx)
	return ctx, req, info
}

func connectUnary(s setup, limited bool) decider {
	res := connect.NewResponse(&emptypb.Empty{})
	res.Header() // The first call makes the map, and callers must not race for that.
	handle := connect.UnaryFunc(func(context.Context, connect.AnyRequest) (connect.AnyResponse, error) { return res, nil })
	if limited {
		handle = connectmw.New(s.gateAndRule(core.SlidingWindow)).WrapUnary(handle)
	}
	return pooled(func() decider {
		ctx, req, info := connectCall(s)
		header := req.Header()[keyHeader]
		return func(_ context.Context, key string) error {
			clear(info.ResponseHeader())
			header[0] = key
			_, err := handle(ctx, req)
			return rpcOutcome(err)
		}
	})
}

// A nullConn is a Connect stream with no messages.
type nullConn struct{ connect.CallInfo }

func (*nullConn) Receive(any) error { return nil }
func (*nullConn) Send(any) error    { return nil }

func connectStream(s setup, limited bool) decider {
	handle := func(_ context.Context, conn connect.StreamingHandlerConn) error { return conn.Send(nil) }
	if limited {
		handle = connectmw.New(s.gateAndRule(core.SlidingWindow)).WrapStreamingHandler(handle)
	}
	return pooled(func() decider {
		ctx, req, info := connectCall(s)
		conn, header := &nullConn{info}, req.Header()[keyHeader]
		return func(_ context.Context, key string) error {
			clear(info.ResponseHeader())
			header[0] = key
			return rpcOutcome(handle(ctx, conn))
		}
	})
}
