package connectmw_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/headgate/headgate/contrib/connectmw"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/rulesfile"
)

const remaining = "X-Ratelimit-Remaining"

func perHour(name string, n int64) gate.Rule {
	return gate.Rule{Name: name, Limit: core.SlidingLog(n, time.Hour)}
}

func limit(t *testing.T, rules ...gate.Rule) connect.Interceptor {
	return connectmw.New(newGate(t, gate.Config{}), rules...)
}

func TestARefusalHasRetryInfoAndQuotaHeaders(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		server := serve(t, succeed, limit(t, perHour("ip", 1)))
		a := c.call(server, "")
		require.NoError(t, a.err)
		assert.Equal(t, []string{"0"}, a.header[remaining])

		a = c.call(server, "")
		assert.EqualError(t, a.err, `resource_exhausted: the rate limit "ip" is used up`)
		assert.InDelta(t, time.Hour, a.retryDelay(), float64(time.Minute))
		assert.Equal(t, []string{"0"}, a.header[remaining])
		assert.Len(t, a.header["Retry-After"], 1)
		assert.NotContains(t, a.header["Content-Type"], "application/problem+json")
		assert.NotContains(t, a.header, "Cache-Control")
	})
}

func TestAGRPCGoClientReadsTheRetryInfo(t *testing.T) {
	server := serve(t, succeed, limit(t, perHour("ip", 1)))
	conn, err := grpc.NewClient("passthrough:///"+server.Listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.Invoke(t.Context(), unaryPath, &message{}, &message{}))

	var header, trailer metadata.MD
	st := status.Convert(conn.Invoke(t.Context(), unaryPath, &message{}, &message{}, grpc.Header(&header), grpc.Trailer(&trailer)))
	assert.Equal(t, codes.ResourceExhausted, st.Code())
	require.Len(t, st.Details(), 1)
	assert.InDelta(t, time.Hour, st.Details()[0].(*errdetails.RetryInfo).GetRetryDelay().AsDuration(), float64(time.Minute))
	assert.Equal(t, []string{"0"}, metadata.Join(header, trailer).Get(remaining))
}

func TestStackedInterceptorsSendOneSetOfFigures(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		for _, limits := range [][2]int64{{1, 5}, {5, 1}} {
			server := serve(t, succeed, limit(t, perHour("outer", limits[0])), limit(t, perHour("inner", limits[1])))
			for range 2 {
				assert.Equal(t, []string{"1"}, c.call(server, "").header["X-Ratelimit-Limit"])
			}
		}
	})
}

func TestRetryInfoCoversAnOuterLimit(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		inner := gate.Rule{Name: "inner", Limit: core.SlidingLog(1, time.Minute)}
		server := serve(t, succeed, limit(t, perHour("outer", 2)), limit(t, inner))
		require.NoError(t, c.call(server, "").err)
		assert.InDelta(t, time.Hour, c.call(server, "").retryDelay(), float64(time.Minute))
	})
}

func TestAProxysResponseHasOneSetOfFigures(t *testing.T) {
	c := caller{unaryPath, protocols["connect"]}
	upstream := c.client(serve(t, succeed, limit(t, perHour("upstream", 100))))
	proxy := listen(t, connect.NewUnaryHandler(unaryPath, func(ctx context.Context, req *connect.Request[message]) (*connect.Response[message], error) {
		return upstream.CallUnary(ctx, connect.NewRequest(req.Msg))
	}, connect.WithInterceptors(limit(t, perHour("ip", 5)))))
	assert.Equal(t, []string{"4"}, c.call(proxy, "").header[remaining])
}

func TestAnswersThatWaitingCannotChange(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		check := func(want connect.Code, g *gate.Gate, rule gate.Rule) {
			t.Helper()
			a := c.call(serve(t, succeed, connectmw.New(g, rule)), "")
			require.Equal(t, want, a.code())
			assert.Zero(t, a.retryDelay())
			assert.NotContains(t, a.err.Error(), "secret")
		}
		costly := perHour("costly", 1)
		costly.Cost = func(keyfunc.Request) int64 { return 2 }
		check(connect.CodeResourceExhausted, newGate(t, gate.Config{}), costly)

		broken := func(keyfunc.Request) (core.Limit, error) { return core.Limit{}, errors.New("secret") }
		check(connect.CodeInternal, newGate(t, gate.Config{}), gate.Rule{Name: "plan", LimitFor: broken})

		closed := newGate(t, gate.Config{})
		closed.Limiter().Close()
		check(connect.CodeUnavailable, closed, perHour("ip", 1))

		down := redis.NewClient(&redis.Options{Network: "unix", Addr: filepath.Join(t.TempDir(), "none"), DialerRetries: 1})
		t.Cleanup(func() { _ = down.Close() })
		limiter, err := core.New(core.Config{Redis: down, OnFailure: core.FailClosed})
		require.NoError(t, err)
		check(connect.CodeUnavailable, newGate(t, gate.Config{Limiter: limiter}), perHour("ip", 1))
	})
}

// A real client would report these codes by itself, whatever the server said.
func TestAnEndedContextGivesItsOwnCode(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for want, ctx := range map[connect.Code]context.Context{connect.CodeCanceled: canceled, connect.CodeDeadlineExceeded: expired} {
		_, err := limit(t, perHour("ip", 5)).WrapUnary(nil)(ctx, connect.NewRequest(&message{}))
		assert.Equal(t, want, connect.CodeOf(err))
	}
}

func TestConfigRefusalChangesOnlyTheHeaders(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		g := newGate(t, gate.Config{Refusal: func(keyfunc.Request, core.Decision) gate.Response {
			return gate.Response{Status: http.StatusOK, Body: []byte("<p>"), Header: http.Header{
				"X-Upgrade": {"pro", "team"}, "Retry-After": nil, "Content-Type": {"text/html"}, "Content-Length": {"3"},
			}}
		}})
		server := serve(t, succeed, connectmw.New(g, perHour("ip", 1)))
		c.call(server, "")
		a := c.call(server, "")
		assert.Equal(t, connect.CodeResourceExhausted, a.code())
		assert.Positive(t, a.retryDelay())
		assert.Equal(t, []string{"pro", "team"}, a.header["X-Upgrade"])
		assert.NotContains(t, a.header, "Retry-After")
	})
}

func TestALoginRuleStopsTheThirdWrongPassword(t *testing.T) {
	wrongPassword := connect.NewError(connect.CodeUnauthenticated, nil) // shared, so no call may write to it
	eachCaller(t, func(t *testing.T, c caller) {
		login := perHour("login", 2)
		login.CountIf = func(status int) bool { return status == http.StatusUnauthorized }
		server := serve(t, func(_ context.Context, password string) error {
			if password != "right" {
				return wrongPassword
			}
			return nil
		}, limit(t, login))
		for range 3 {
			require.NoError(t, c.call(server, "right").err)
		}
		for _, left := range []string{"1", "0"} {
			a := c.call(server, "wrong")
			assert.Equal(t, connect.CodeUnauthenticated, a.code())
			assert.Equal(t, []string{left}, a.header[remaining])
		}
		assert.Equal(t, connect.CodeResourceExhausted, c.call(server, "wrong").code())
	})
	assert.Empty(t, wrongPassword.Meta())
}

func TestEveryEndingSettlesWithItsStatus(t *testing.T) {
	endings := map[string]error{
		"200": nil,
		"304": connect.NewNotModifiedError(nil),
		"404": fmt.Errorf("wrapped: %w", connect.NewError(connect.CodeNotFound, context.Canceled)),
		"499": context.Canceled,
		"500": errors.New("plain"),
		"504": context.DeadlineExceeded,
	}
	eachCaller(t, func(t *testing.T, c caller) {
		var seen atomic.Int64
		rule := perHour("ip", 100)
		rule.CountIf = func(status int) bool { seen.Store(int64(status)); return true }
		server := serve(t, func(_ context.Context, text string) error {
			if text == "panic" {
				panic(text)
			}
			return endings[text]
		}, limit(t, rule, gate.Rule{Name: "slot", Limit: core.InFlight(1)}))
		assert.ErrorContains(t, c.call(server, "panic").err, "panicked")
		assert.EqualValues(t, http.StatusInternalServerError, seen.Swap(0))
		for want := range endings {
			c.call(server, want)
			assert.Equal(t, want, fmt.Sprint(seen.Swap(0)))
		}
	})
}

func TestASlotLastsAsLongAsItsStream(t *testing.T) {
	for name, option := range protocols {
		t.Run(name, func(t *testing.T) {
			c := caller{streamPath, option}
			server := serve(t, succeed, limit(t, gate.Rule{Name: "slot", Limit: core.InFlight(1)}))
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			stream, err := c.client(server).CallServerStream(ctx, connect.NewRequest(wrapperspb.String("hold")))
			require.NoError(t, err)
			require.True(t, stream.Receive())
			assert.Equal(t, []string{"0"}, stream.ResponseHeader()[remaining])

			assert.Equal(t, connect.CodeResourceExhausted, c.call(server, "").code())
			leave()
			assert.Eventually(t, func() bool { return c.call(server, "").err == nil }, 10*time.Second, 5*time.Millisecond)
		})
	}
}

func TestAHandlerSetsItsTrueCost(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		tokens := gate.Rule{Name: "tokens", Limit: core.SlidingLog(100, time.Hour), Estimate: func(keyfunc.Request) int64 { return 10 }}
		server := serve(t, func(ctx context.Context, _ string) error { return gate.From(ctx).SetCost("tokens", 30) }, limit(t, tokens))
		require.NoError(t, c.call(server, "").err)
		assert.Equal(t, []string{"60"}, c.call(server, "").header[remaining])
	})
}

func TestOnAClientItChargesNothing(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		interceptor := limit(t, gate.Rule{Name: "all", Key: keyfunc.Global(), Limit: core.SlidingLog(5, time.Hour)})
		c.option = connect.WithClientOptions(c.option, connect.WithInterceptors(interceptor))
		assert.Equal(t, []string{"4"}, c.call(serve(t, succeed, interceptor), "").header[remaining])
	})
}

func TestASkippedCallPassesUntouched(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		g := newGate(t, gate.Config{Skip: func(keyfunc.Request) bool { return true }})
		server := serve(t, succeed, connectmw.New(g, perHour("ip", 1)))
		for range 2 {
			a := c.call(server, "")
			assert.NoError(t, a.err)
			assert.NotContains(t, a.header, remaining)
		}
	})
}

func TestWhatARuleSees(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		for clientIP, trusted := range map[string][]string{"127.0.0.1": nil, "203.0.113.7": {"127.0.0.1"}} {
			rule := perHour("ip", 1)
			rule.Key = func(r keyfunc.Request) string {
				assert.Equal(t, http.MethodPost, r.Method())
				assert.Equal(t, c.path, r.Path())
				assert.Equal(t, "one", r.Header("x-TENANT"))
				assert.Contains(t, r.Header("host"), "127.0.0.1:")
				assert.Equal(t, "2", r.Cookie("b"))
				assert.Empty(t, r.Header("X-Absent")+r.Query("a")+r.Param("a"))
				assert.Equal(t, "alice", r.Value(userKey{}))
				assert.Equal(t, clientIP, r.ClientIP().String())
				if req, ok := r.Native().(*connect.Request[message]); ok {
					assert.Equal(t, "text", req.Msg.GetValue())
				} else {
					assert.Implements(t, (*connect.StreamingHandlerConn)(nil), r.Native())
				}
				return "key"
			}
			server := serve(t, succeed, connectmw.New(newGate(t, gate.Config{TrustedProxies: trusted}), rule))
			a := c.call(server, "text", "X-Tenant", "one", "X-Tenant", "two", "Cookie", "a=1; b=2", "X-Forwarded-For", "203.0.113.7")
			assert.Equal(t, []string{"0"}, a.header[remaining])
		}
	})
}

func TestAGetShowsItsMethodAndQuery(t *testing.T) {
	rule := perHour("ip", 1)
	rule.Key = func(r keyfunc.Request) string {
		assert.Equal(t, "GET proto", r.Method()+" "+r.Query("encoding"))
		return "key"
	}
	c := caller{unaryPath, connect.WithClientOptions(connect.WithHTTPGet(), connect.WithIdempotency(connect.IdempotencyNoSideEffects))}
	server := serve(t, succeed, limit(t, rule))
	assert.Equal(t, []string{"0"}, c.call(server, "").header[remaining])
	assert.Equal(t, []string{"no-store"}, c.call(server, "").header["Cache-Control"], "a refusal")
}

func TestRulesFromAFile(t *testing.T) {
	const rules = `
rules:
  api:
    key: header X-Tenant
    limit: 1/hour sliding log
    overrides:
      big: 50/hour sliding log
    deny:
      keys: [bad]
`
	eachCaller(t, func(t *testing.T, c caller) {
		name := filepath.Join(t.TempDir(), "limits.yaml")
		require.NoError(t, os.WriteFile(name, []byte(rules), 0o600))
		file, err := rulesfile.Open(name, rulesfile.Config{})
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		server := serve(t, succeed, limit(t, file.Rule("api")))

		assert.NoError(t, c.call(server, "", "X-Tenant", "small").err)
		assert.Equal(t, connect.CodeResourceExhausted, c.call(server, "", "X-Tenant", "small").code())
		assert.Equal(t, []string{"49"}, c.call(server, "", "X-Tenant", "big").header[remaining])
		denied := c.call(server, "", "X-Tenant", "bad")
		assert.Equal(t, connect.CodePermissionDenied, denied.code())
		assert.Zero(t, denied.retryDelay())
		assert.NotContains(t, denied.header, remaining)
	})
}
