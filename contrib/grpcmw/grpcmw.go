// Package grpcmw is Headgate's interceptors for grpc-go servers.
//
// Rules see a call as a POST whose path is the full method, such as "/shop.v1.Orders/List", and whose headers are
// its metadata. Quota headers go out as header metadata, or as trailers if the call fails before it has sent any.
package grpcmw

import (
	"cmp"
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/headgate/headgate/adapter/rpckit"
	"github.com/headgate/headgate/gate"
)

// Unary returns an interceptor that charges each unary call under the rules together, all or nothing.
// A rule's Request.Native is the request message. It panics on a bad rule, and names it.
func Unary(g *gate.Gate, rules ...gate.Rule) grpc.UnaryServerInterceptor {
	guard := g.Guard(rules...)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (res any, err error) {
		s := &source{ctx: ctx, method: info.FullMethod, native: req}
		v := guard.Decide(s, gate.RequestID{})
		err = rpckit.ErrPanicked
		defer func() {
			settle(&v, err)
			md, inHeader := responseMetadata(&v), false
			if err == nil {
				inHeader = grpc.SetHeader(ctx, md) == nil
			}
			if !inHeader {
				_ = grpc.SetTrailer(ctx, md) // it fails if the caller has gone, and then there is nobody to tell
			}
		}()
		if v.Response != nil {
			return nil, refusal(ctx, &v)
		}
		return handler(cmp.Or(v.Context, ctx), req)
	}
}

// Stream returns an interceptor that charges each stream once, as it opens, under the rules together, all or nothing.
// An in-flight slot is held until the handler returns. A rule's Request.Native is the [grpc.ServerStream].
// It panics on a bad rule, and names it.
func Stream(g *gate.Gate, rules ...gate.Rule) grpc.StreamServerInterceptor {
	guard := g.Guard(rules...)
	return func(server any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
		ctx := ss.Context()
		s := &stream{ServerStream: ss, source: source{ctx: ctx, method: info.FullMethod, native: ss}}
		s.verdict = guard.Decide(&s.source, gate.RequestID{})
		err = rpckit.ErrPanicked
		defer func() {
			settle(&s.verdict, err)
			s.setMetadata(err)
		}()
		if s.verdict.Response != nil {
			return refusal(ctx, &s.verdict)
		}
		return handler(server, s)
	}
}

// settle tells the verdict how the call ended, reading err as the server will.
func settle(v *gate.Verdict, err error) {
	if v.Done == nil {
		return
	}
	st, ok := status.FromError(err)
	if !ok {
		st = status.FromContextError(err)
	}
	v.Done(rpckit.StatusOfCode(int(st.Code())))
}

// A stream gives the handler the verdict's context, and the caller the verdict's metadata.
type stream struct {
	grpc.ServerStream
	source      source
	verdict     gate.Verdict
	metadataSet sync.Once
}

func (s *stream) Context() context.Context { return cmp.Or(s.verdict.Context, s.source.ctx) }

func (s *stream) SendHeader(md metadata.MD) error {
	s.setMetadata(nil)
	return s.ServerStream.SendHeader(md)
}

func (s *stream) SendMsg(m any) error {
	s.setMetadata(nil)
	return s.ServerStream.SendMsg(m)
}

func (s *stream) setMetadata(callErr error) {
	s.metadataSet.Do(func() {
		md, inHeader := responseMetadata(&s.verdict), false
		if callErr == nil {
			inHeader = s.SetHeader(md) == nil
		}
		if !inHeader {
			s.SetTrailer(md)
		}
	})
}
