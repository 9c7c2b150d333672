package grpcmw_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/headgate/headgate/contrib/grpcmw"
	"github.com/headgate/headgate/gate"
)

type (
	request  = grpc_health_v1.HealthCheckRequest
	response = grpc_health_v1.HealthCheckResponse
	client   = grpc_health_v1.HealthClient
)

// A handler is the body of both methods. It gets the text of the request.
type handler func(ctx context.Context, text string) error

func succeed(context.Context, string) error { return nil }

// service has Check as its unary method. Its stream is Watch, which stays open if the text is "hold".
type service struct {
	grpc_health_v1.UnimplementedHealthServer
	handle handler
}

func (s service) Check(ctx context.Context, r *request) (*response, error) {
	return &response{}, s.handle(ctx, r.GetService())
}

func (s service) Watch(r *request, stream grpc.ServerStreamingServer[response]) error {
	if err := s.handle(stream.Context(), r.GetService()); err != nil {
		return err
	}
	err := stream.Send(&response{})
	if r.GetService() == "hold" {
		<-stream.Context().Done()
	}
	return err
}

func newGate(t *testing.T, config gate.Config) *gate.Gate {
	config.Logger = slog.New(slog.DiscardHandler)
	g, err := gate.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { g.Limiter().Close() })
	return g
}

// limit returns the options that add one interceptor of each kind.
func limit(g *gate.Gate, rules ...gate.Rule) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(grpcmw.Unary(g, rules...)),
		grpc.ChainStreamInterceptor(grpcmw.Stream(g, rules...)),
	}
}

type userKey struct{}

// outermost stores a user, as auth would, and recovers from panics.
func outermost(ctx context.Context, next func(context.Context) error) (err error) {
	defer func() {
		if recover() != nil {
			err = status.Error(codes.Internal, "panicked")
		}
	}()
	return next(context.WithValue(ctx, userKey{}, "alice"))
}

type contextStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s contextStream) Context() context.Context { return s.ctx }

func serve(t *testing.T, handle handler, options []grpc.ServerOption, dial ...grpc.DialOption) client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(append(options,
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (res any, err error) {
			err = outermost(ctx, func(ctx context.Context) (err error) {
				res, err = next(ctx, req)
				return err
			})
			return res, err
		}),
		grpc.StreamInterceptor(func(server any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return outermost(ss.Context(), func(ctx context.Context) error { return next(server, contextStream{ss, ctx}) })
		}),
	)...)
	grpc_health_v1.RegisterHealthServer(server, service{handle: handle})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(),
		append(dial, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return grpc_health_v1.NewHealthClient(conn)
}

// An answer is all that a client learns from a call.
type answer struct {
	*status.Status
	header, trailer metadata.MD
}

// retryDelay returns that of the RetryInfo, or 0 if there is none.
func (a answer) retryDelay() time.Duration {
	for _, detail := range a.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

// A method makes one call with the given text, and with metadata as pairs of name and value.
type method func(c client, text string, pairs ...string) answer

// eachMethod runs a test on the unary method and on the stream.
func eachMethod(t *testing.T, test func(t *testing.T, call method)) {
	t.Run("Check", func(t *testing.T) {
		test(t, func(c client, text string, pairs ...string) (a answer) {
			ctx := metadata.AppendToOutgoingContext(t.Context(), pairs...)
			_, err := c.Check(ctx, &request{Service: text}, grpc.Header(&a.header), grpc.Trailer(&a.trailer))
			a.Status = status.Convert(err)
			return a
		})
	})
	t.Run("Watch", func(t *testing.T) {
		test(t, func(c client, text string, pairs ...string) (a answer) {
			ctx := metadata.AppendToOutgoingContext(t.Context(), pairs...)
			stream, err := c.Watch(ctx, &request{Service: text}, grpc.Header(&a.header), grpc.Trailer(&a.trailer))
			for err == nil {
				_, err = stream.Recv()
			}
			if !errors.Is(err, io.EOF) {
				a.Status = status.Convert(err)
			}
			return a
		})
	})
}
