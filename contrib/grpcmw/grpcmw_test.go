package grpcmw_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/headgate/headgate/contrib/grpcmw"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/rulesfile"
)

const remaining = "x-ratelimit-remaining"

func perHour(name string, n int64) gate.Rule {
	return gate.Rule{Name: name, Limit: core.SlidingLog(n, time.Hour)}
}

func TestARefusalHasRetryInfoAndQuotaMetadata(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		c := serve(t, succeed, limit(newGate(t, gate.Config{}), perHour("ip", 1)))
		a := call(c, "")
		require.NoError(t, a.Err())
		assert.Equal(t, []string{"0"}, a.header[remaining])
		assert.Empty(t, a.trailer)

		a = call(c, "")
		assert.Equal(t, codes.ResourceExhausted, a.Code())
		assert.Equal(t, `the rate limit "ip" is used up`, a.Message())
		assert.InDelta(t, time.Hour, a.retryDelay(), float64(time.Minute))
		assert.Equal(t, []string{"0"}, a.trailer[remaining])
		assert.Len(t, a.trailer["retry-after"], 1)
		assert.Equal(t, []string{"application/grpc"}, a.trailer["content-type"])
		assert.NotContains(t, a.trailer, "cache-control")
	})
}

func TestAClientThatObeysRetryInfoPasses(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		c := serve(t, succeed, limit(newGate(t, gate.Config{}), gate.Rule{Name: "ip", Limit: core.TokenBucket(1, 200*time.Millisecond)}))
		a := call(c, "")
		for i := 0; i < 100 && a.Err() == nil; i++ {
			a = call(c, "")
		}
		require.Equal(t, codes.ResourceExhausted, a.Code())
		assert.LessOrEqual(t, a.retryDelay(), 200*time.Millisecond, "it is not rounded up to a second")
		time.Sleep(a.retryDelay())
		assert.NoError(t, call(c, "").Err())
	})
}

func TestStackedInterceptorsSendOneSetOfFigures(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		for _, limits := range [][2]int64{{1, 5}, {5, 1}} {
			g := newGate(t, gate.Config{})
			c := serve(t, succeed, slices.Concat(limit(g, perHour("outer", limits[0])), limit(g, perHour("inner", limits[1]))))
			for range 2 {
				a := call(c, "")
				assert.Equal(t, []string{"1"}, metadata.Join(a.header, a.trailer)["x-ratelimit-limit"])
			}
		}
	})
}

func TestHeadersOfYourOwnBecomeMetadata(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		g := newGate(t, gate.Config{OwnHeaders: func(_ keyfunc.Request, limits []core.Decision, h http.Header) {
			for _, d := range limits {
				h.Set("Left-"+d.Name, fmt.Sprint(d.Remaining))
			}
		}})
		a := call(serve(t, succeed, slices.Concat(limit(g, perHour("outer", 3)), limit(g, perHour("inner", 5)))), "")
		assert.Equal(t, []string{"2"}, a.header["left-outer"])
		assert.Equal(t, []string{"4"}, a.header["left-inner"])
		assert.Equal(t, []string{"2"}, a.header[remaining])
	})
}

func TestRetryInfoCoversAnOuterLimit(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		g := newGate(t, gate.Config{})
		inner := gate.Rule{Name: "inner", Limit: core.SlidingLog(1, time.Minute)}
		c := serve(t, succeed, slices.Concat(limit(g, perHour("outer", 2)), limit(g, inner)))
		require.NoError(t, call(c, "").Err())
		assert.InDelta(t, time.Hour, call(c, "").retryDelay(), float64(time.Minute))
	})
}

func TestAnswersThatWaitingCannotChange(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		check := func(want codes.Code, g *gate.Gate, rule gate.Rule) {
			t.Helper()
			a := call(serve(t, succeed, limit(g, rule)), "")
			assert.Equal(t, want, a.Code())
			assert.Empty(t, a.Details())
			assert.NotContains(t, a.Message(), "secret")
		}
		costly := perHour("costly", 1)
		costly.Cost = func(keyfunc.Request) int64 { return 2 }
		check(codes.ResourceExhausted, newGate(t, gate.Config{}), costly)

		broken := func(keyfunc.Request) (core.Limit, error) { return core.Limit{}, errors.New("secret") }
		check(codes.Internal, newGate(t, gate.Config{}), gate.Rule{Name: "plan", LimitFor: broken})

		closed := newGate(t, gate.Config{})
		closed.Limiter().Close()
		check(codes.Unavailable, closed, perHour("ip", 1))

		down := redis.NewClient(&redis.Options{Network: "unix", Addr: filepath.Join(t.TempDir(), "none"), DialerRetries: 1})
		t.Cleanup(func() { _ = down.Close() })
		limiter, err := core.New(core.Config{Redis: down, OnFailure: core.FailClosed})
		require.NoError(t, err)
		check(codes.Unavailable, newGate(t, gate.Config{Limiter: limiter}), perHour("ip", 1))
	})
}

// direct calls an interceptor with no server.
func direct(ctx context.Context, intercept grpc.UnaryServerInterceptor) error {
	_, err := intercept(ctx, nil, &grpc.UnaryServerInfo{}, func(context.Context, any) (any, error) { return nil, nil })
	return err
}

// A real client would report these codes by itself, whatever the server said.
func TestAnEndedContextGivesItsOwnCode(t *testing.T) {
	intercept := grpcmw.Unary(newGate(t, gate.Config{}), perHour("ip", 5))
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, codes.Canceled, status.Code(direct(canceled, intercept)))
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	assert.Equal(t, codes.DeadlineExceeded, status.Code(direct(expired, intercept)))
}

func TestConfigRefusalChangesOnlyTheMetadata(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		g := newGate(t, gate.Config{Refusal: func(keyfunc.Request, core.Decision) gate.Response {
			return gate.Response{Status: http.StatusOK, Body: []byte("<p>"), Header: http.Header{
				"X-Upgrade": {"pro", "team"}, "Retry-After": nil, "Content-Length": {"3"}, "Connection": {"close"},
			}}
		}})
		c := serve(t, succeed, limit(g, perHour("ip", 1)))
		call(c, "")
		a := call(c, "")
		assert.Equal(t, codes.ResourceExhausted, a.Code())
		assert.Positive(t, a.retryDelay())
		assert.Equal(t, []string{"pro", "team"}, a.trailer["x-upgrade"])
		for _, name := range []string{"retry-after", "content-length", "connection"} {
			assert.NotContains(t, a.trailer, name)
		}
	})
}

func TestALoginRuleStopsTheThirdWrongPassword(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		login := perHour("login", 2)
		login.CountIf = func(status int) bool { return status == http.StatusUnauthorized }
		c := serve(t, func(_ context.Context, password string) error {
			if password != "right" {
				return status.Error(codes.Unauthenticated, "wrong password")
			}
			return nil
		}, limit(newGate(t, gate.Config{}), login))
		for range 3 {
			require.NoError(t, call(c, "right").Err())
		}
		for _, left := range []string{"1", "0"} {
			a := call(c, "wrong")
			assert.Equal(t, codes.Unauthenticated, a.Code())
			assert.Equal(t, []string{left}, a.trailer[remaining])
		}
		assert.Equal(t, codes.ResourceExhausted, call(c, "wrong").Code())
	})
}

func TestEveryEndingSettlesWithItsStatus(t *testing.T) {
	endings := map[string]error{
		"200": nil,
		"404": fmt.Errorf("wrapped: %w", status.Error(codes.NotFound, "")),
		"499": context.Canceled,
		"500": errors.New("plain"),
		"504": context.DeadlineExceeded,
	}
	eachMethod(t, func(t *testing.T, call method) {
		var seen atomic.Int64
		rule := perHour("ip", 100)
		rule.CountIf = func(status int) bool { seen.Store(int64(status)); return true }
		c := serve(t, func(_ context.Context, text string) error {
			if text == "panic" {
				panic(text)
			}
			return endings[text]
		}, limit(newGate(t, gate.Config{}), rule, gate.Rule{Name: "slot", Limit: core.InFlight(1)}))
		assert.Equal(t, "panicked", call(c, "panic").Message())
		assert.EqualValues(t, http.StatusInternalServerError, seen.Swap(0))
		for want := range endings {
			call(c, want)
			assert.Equal(t, want, fmt.Sprint(seen.Swap(0)))
		}
	})
}

func TestASlotLastsAsLongAsItsStream(t *testing.T) {
	c := serve(t, succeed, limit(newGate(t, gate.Config{}), gate.Rule{Name: "slot", Limit: core.InFlight(1)}))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	stream, err := c.Watch(ctx, &request{Service: "hold"})
	require.NoError(t, err)
	header, err := stream.Header()
	require.NoError(t, err)
	assert.Equal(t, []string{"0"}, header[remaining], "the figures arrive while the stream is open")

	check := func() codes.Code {
		_, err := c.Check(t.Context(), &request{})
		return status.Code(err)
	}
	assert.Equal(t, codes.ResourceExhausted, check())
	leave()
	assert.Eventually(t, func() bool { return check() == codes.OK }, 10*time.Second, 5*time.Millisecond)
}

func TestAHandlerSetsItsTrueCost(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		tokens := gate.Rule{Name: "tokens", Limit: core.SlidingLog(100, time.Hour), Estimate: func(keyfunc.Request) int64 { return 10 }}
		c := serve(t, func(ctx context.Context, _ string) error {
			return gate.From(ctx).SetCost("tokens", 30)
		}, limit(newGate(t, gate.Config{}), tokens))
		require.NoError(t, call(c, "").Err())
		assert.Equal(t, []string{"60"}, call(c, "").header[remaining])
	})
}

func TestFiguresAreTrailersIfTheHandlerSentItsHeadersAroundTheInterceptor(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		c := serve(t, func(ctx context.Context, _ string) error {
			return grpc.SendHeader(ctx, nil)
		}, limit(newGate(t, gate.Config{}), perHour("ip", 5)))
		assert.Equal(t, []string{"4"}, call(c, "").trailer[remaining])
	})
}

func TestQuotaMetadataDoesNotStopAClientsRetryPolicy(t *testing.T) {
	const policy = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.001s",
		"maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`
	eachMethod(t, func(t *testing.T, call method) {
		var calls atomic.Int64
		c := serve(t, func(context.Context, string) error {
			if calls.Add(1) == 1 {
				return status.Error(codes.Unavailable, "not yet")
			}
			return nil
		}, limit(newGate(t, gate.Config{}), perHour("ip", 5)), grpc.WithDefaultServiceConfig(policy))
		assert.NoError(t, call(c, "").Err())
	})
}

func TestASkippedCallPassesUntouched(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		g := newGate(t, gate.Config{Skip: func(keyfunc.Request) bool { return true }})
		c := serve(t, func(ctx context.Context, _ string) error {
			assert.Equal(t, "alice", ctx.Value(userKey{}))
			return nil
		}, limit(g, perHour("ip", 1)))
		for range 2 {
			a := call(c, "")
			assert.NoError(t, a.Err())
			assert.NotContains(t, a.header, remaining)
		}
	})
}

func TestWhatARuleSees(t *testing.T) {
	eachMethod(t, func(t *testing.T, call method) {
		for clientIP, trusted := range map[string][]string{"127.0.0.1": nil, "203.0.113.7": {"127.0.0.1"}} {
			rule := perHour("ip", 1)
			rule.Key = func(r keyfunc.Request) string {
				assert.Equal(t, http.MethodPost, r.Method())
				assert.Equal(t, "/grpc.health.v1.Health/"+path.Base(t.Name()), r.Path())
				assert.Equal(t, "one", r.Header("x-TENANT"))
				assert.Equal(t, "api.example", r.Header("host"))
				assert.Equal(t, "2", r.Cookie("b"))
				assert.Empty(t, r.Header("X-Absent")+r.Query("a")+r.Param("a"))
				assert.Equal(t, "alice", r.Value(userKey{}))
				assert.Equal(t, clientIP, r.ClientIP().String())
				if message, ok := r.Native().(*request); ok {
					assert.Equal(t, "text", message.GetService())
				} else {
					assert.Implements(t, (*grpc.ServerStream)(nil), r.Native())
				}
				return "key"
			}
			c := serve(t, succeed, limit(newGate(t, gate.Config{TrustedProxies: trusted}), rule), grpc.WithAuthority("api.example"))
			a := call(c, "text", "X-Tenant", "one", "X-Tenant", "two", "cookie", "a=1; b=2", "x-forwarded-for", "203.0.113.7")
			assert.Equal(t, []string{"0"}, a.header[remaining])
		}
	})
}

func TestThePeerOfEachKindOfConnection(t *testing.T) {
	var got string
	g := newGate(t, gate.Config{OnDecision: func(r keyfunc.Request, _ core.Decision) { got = r.ClientIP().String() }})
	for addr, want := range map[net.Addr]string{
		&net.TCPAddr{IP: net.ParseIP("2001:db8::1"), Port: 1}: "2001:db8::1",
		&net.UDPAddr{IP: net.ParseIP("203.0.113.7"), Port: 1}: "203.0.113.7",
		&net.UnixAddr{Name: "203.0.113.7"}:                    "invalid IP",
		nil:                                                   "invalid IP",
	} {
		require.NoError(t, direct(peer.NewContext(t.Context(), &peer.Peer{Addr: addr}), grpcmw.Unary(g, perHour("ip", 5))))
		assert.Equal(t, want, got)
	}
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
	eachMethod(t, func(t *testing.T, call method) {
		name := filepath.Join(t.TempDir(), "limits.yaml")
		require.NoError(t, os.WriteFile(name, []byte(rules), 0o600))
		file, err := rulesfile.Open(name, rulesfile.Config{})
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		c := serve(t, succeed, limit(newGate(t, gate.Config{}), file.Rule("api")))

		assert.NoError(t, call(c, "", "x-tenant", "small").Err())
		assert.Equal(t, codes.ResourceExhausted, call(c, "", "x-tenant", "small").Code())
		assert.Equal(t, []string{"49"}, call(c, "", "x-tenant", "big").header[remaining])
		denied := call(c, "", "x-tenant", "bad")
		assert.Equal(t, codes.PermissionDenied, denied.Code())
		assert.Empty(t, denied.Details())
		assert.NotContains(t, denied.trailer, remaining)
	})
}
