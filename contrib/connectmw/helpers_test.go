package connectmw_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/headgate/headgate/gate"
)

type message = wrapperspb.StringValue

const (
	unaryPath  = "/test.Service/Unary"
	streamPath = "/test.Service/Stream"
)

// A handler is the body of both procedures. It gets the text of the request.
type handler func(ctx context.Context, text string) error

func succeed(context.Context, string) error { return nil }

func newGate(t *testing.T, config gate.Config) *gate.Gate {
	config.Logger = slog.New(slog.DiscardHandler)
	g, err := gate.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { g.Limiter().Close() })
	return g
}

type userKey struct{}

// serve starts a service that stores a user, as auth would, and recovers from panics.
// Its stream stays open if the text is "hold".
func serve(t *testing.T, handle handler, interceptors ...connect.Interceptor) *httptest.Server {
	options := connect.WithHandlerOptions(
		connect.WithRecover(func(context.Context, connect.Spec, http.Header, any) error {
			return connect.NewError(connect.CodeInternal, errors.New("panicked"))
		}),
		connect.WithInterceptors(interceptors...),
	)
	mux := http.NewServeMux()
	mux.Handle(unaryPath, connect.NewUnaryHandlerSimple(unaryPath, func(ctx context.Context, m *message) (*message, error) {
		return m, handle(ctx, m.GetValue())
	}, options, connect.WithIdempotency(connect.IdempotencyNoSideEffects)))
	mux.Handle(streamPath, connect.NewServerStreamHandlerSimple(streamPath, func(ctx context.Context, m *message, stream *connect.ServerStream[message]) error {
		if err := handle(ctx, m.GetValue()); err != nil {
			return err
		}
		err := stream.Send(m)
		if m.GetValue() == "hold" {
			<-ctx.Done()
		}
		return err
	}, options))
	return listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, "alice")))
	}))
}

// listen serves HTTP/2 without TLS, which is also what the server's Client speaks.
func listen(t *testing.T, h http.Handler) *httptest.Server {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	server := httptest.NewUnstartedServer(h)
	server.Config.Protocols = &protocols
	server.Start()
	server.Client().Transport.(*http.Transport).Protocols = &protocols
	t.Cleanup(server.Close)
	return server
}

// An answer is all that a client learns from a call.
type answer struct {
	err    error
	header http.Header
}

func (a answer) code() connect.Code { return connect.CodeOf(a.err) }

// retryDelay returns that of the RetryInfo, or 0 if there is none.
func (a answer) retryDelay() time.Duration {
	if coded, ok := errors.AsType[*connect.Error](a.err); ok {
		for _, detail := range coded.Details() {
			value, _ := detail.Value()
			if info, ok := value.(*errdetails.RetryInfo); ok {
				return info.GetRetryDelay().AsDuration()
			}
		}
	}
	return 0
}

// A caller calls one procedure in one protocol.
type caller struct {
	path   string
	option connect.ClientOption
}

func (c caller) client(server *httptest.Server) *connect.Client[message, message] {
	return connect.NewClient[message, message](server.Client(), server.URL+c.path, c.option)
}

// call sends the text, and headers as pairs of name and value.
func (c caller) call(server *httptest.Server, text string, pairs ...string) answer {
	req := connect.NewRequest(wrapperspb.String(text))
	for i := 0; i < len(pairs); i += 2 {
		req.Header().Add(pairs[i], pairs[i+1])
	}
	header, err := c.send(c.client(server), req)
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		header = coded.Meta()
	}
	return answer{err, header}
}

func (c caller) send(client *connect.Client[message, message], req *connect.Request[message]) (http.Header, error) {
	if c.path == unaryPath {
		res, err := client.CallUnary(context.Background(), req)
		if err != nil {
			return nil, err
		}
		return res.Header(), nil
	}
	stream, err := client.CallServerStream(context.Background(), req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stream.Close() }()
	for stream.Receive() {
		continue
	}
	return stream.ResponseHeader(), stream.Err()
}

var protocols = map[string]connect.ClientOption{
	"connect": connect.WithClientOptions(), "grpc": connect.WithGRPC(), "grpcweb": connect.WithGRPCWeb(),
}

// eachCaller runs a test on the unary procedure and on the stream, in each protocol.
func eachCaller(t *testing.T, test func(t *testing.T, c caller)) {
	for name, option := range protocols {
		t.Run(name+"/unary", func(t *testing.T) { test(t, caller{unaryPath, option}) })
		t.Run(name+"/stream", func(t *testing.T) { test(t, caller{streamPath, option}) })
	}
}
