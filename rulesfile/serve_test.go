package rulesfile_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
	"github.com/headgate/headgate/rulesfile"
)

func fileRule(t testing.TB, lines ...string) gate.Rule {
	return open(t, save(t, oneRule(lines...)), rulesfile.Config{Plan: planHeader}).Rule("r")
}

func TestPrecedence(t *testing.T) {
	onBothStores(t, func(t *testing.T, store core.Config) {
		rule := fileRule(t, "key: header User", "limit: 10/hour", "plans: {pro: 20/hour}",
			"overrides: {denied: 30/hour, allowed: 30/hour, special: 30/hour, 203.0.113.7: 40/hour, ~203.0.113.7: 50/hour}",
			"allow: {keys: [denied, allowed], ips: [10.0.0.0/8]}", "deny: {keys: [denied], ips: [192.0.2.0/24]}")
		h := nethttp.New(newGate(t, store, gate.Config{TrustedProxies: []string{"127.0.0.1"}}), rule)(ok)
		for _, c := range []struct {
			peer, forwarded, user, plan string
			status                      int
			limit                       string
		}{
			{anyone, "", "denied", "pro", 403, ""},
			{"10.0.0.1", "", "denied", "", 403, ""},
			{"192.0.2.1", "", "allowed", "", 403, ""},
			{"127.0.0.1", "192.0.2.1", "bob", "", 403, ""},
			{anyone, "", "allowed", "pro", 200, ""},
			{"10.0.0.1", "", "special", "", 200, ""},
			{anyone, "", "special", "pro", 200, "30"},
			{anyone, "", "bob", "pro", 200, "20"},
			{anyone, "", "bob", "no such plan", 200, "10"},
			{anyone, "10.0.0.1", "bob", "", 200, "10"}, // the peer is not trusted
			{anyone, "", "10.0.0.1", "", 200, "10"},    // a key is no address
			{anyone, "", "", "", 200, "10"},            // an unknown caller matches no key
		} {
			w := get(h, c.peer, "X-Forwarded-For", c.forwarded, "User", c.user, "Plan", c.plan)
			assert.Equal(t, c.status, w.Code, c)
			assert.Equal(t, c.limit, limitOf(w), c)
		}
	})
}

func TestDenialChargesNothingAndNeedsNoRedis(t *testing.T) {
	server := redistest.Start(t)
	g := newGate(t, core.Config{Redis: server.Client(), Timeout: 5 * time.Second}, gate.Config{})
	rule := fileRule(t, limit, "on_failure: closed", "deny: {ips: 192.0.2.1}", "allow: {ips: 10.0.0.1}")
	outer, beside := gate.Rule{Name: "outer", Limit: core.FixedWindow(9, time.Hour)}, gate.Rule{Name: "beside", Limit: core.FixedWindow(9, time.Hour)}
	h := nethttp.New(g, outer)(nethttp.New(g, beside, rule)(ok))

	w := get(h, "192.0.2.1")
	assert.Equal(t, http.Header{"Content-Type": {"application/problem+json"}, "Cache-Control": {"no-store"}}, w.Header())
	assert.JSONEq(t, `{"title":"Forbidden","detail":"This caller is not allowed.","status":403,"violated-policies":["r"]}`, w.Body.String())
	d, err := g.Limiter().Peek(t.Context(), beside.Check("192.0.2.1"))
	require.NoError(t, err)
	assert.Zero(t, d.Used)
	assert.Equal(t, 403, get(nethttp.Usage(g, rule), "192.0.2.1").Code)

	server.Kill()
	assert.Equal(t, 403, get(h, "192.0.2.1").Code)
	assert.Equal(t, 503, get(h, anyone).Code)
	assert.Equal(t, 200, get(h, "10.0.0.1").Code)
	assert.Equal(t, 200, get(nethttp.New(g, fileRule(t, limit, "on_failure: closed", "shadow: true"))(ok), anyone).Code)
}

func TestRefusalReplacesADenial(t *testing.T) {
	g := newGate(t, core.Config{}, gate.Config{Refusal: func(_ keyfunc.Request, d core.Decision) gate.Response {
		if d.Reason == core.Denied {
			return gate.Response{Status: http.StatusNotFound}
		}
		return gate.Response{}
	}})
	h := nethttp.New(g, fileRule(t, "limit: 0/hour", "deny: {ips: 192.0.2.1}"))(ok)
	assert.Equal(t, 404, get(h, "192.0.2.1").Code)
	assert.Equal(t, 429, get(h, anyone).Code)
}

func TestShadowRefusesNobody(t *testing.T) {
	var refused []bool
	g := newGate(t, core.Config{}, gate.Config{OnDecision: func(_ keyfunc.Request, d core.Decision) { refused = append(refused, d.ShadowRefused) }})
	h := nethttp.New(g, fileRule(t, limit, "shadow: true", "plans: {pro: 0/hour}", "deny: {ips: 192.0.2.1}"))(ok)
	for _, c := range [][2]string{{anyone, ""}, {anyone, ""}, {"10.0.0.1", "pro"}, {"192.0.2.1", ""}} {
		w := get(h, c[0], "Plan", c[1])
		assert.Equal(t, 200, w.Code)
		assert.Empty(t, limitOf(w))
	}
	assert.Equal(t, []bool{false, true, true, true}, refused)
}

func TestChecksAndUsageFindTheMiddlewaresCounter(t *testing.T) {
	onBothStores(t, func(t *testing.T, store core.Config) {
		g := newGate(t, store, gate.Config{})
		rule := fileRule(t, "key: header User", limit, "overrides: {~bob: 1/day fixed window}")
		h := nethttp.New(g, rule)(ok)
		for user, check := range map[string]core.Check{"~bob": rule.Check("~bob"), "": rule.FallbackCheck(anyone)} {
			require.Equal(t, 200, get(h, anyone, "User", user).Code)
			require.Equal(t, 429, get(h, anyone, "User", user).Code)
			assert.Contains(t, get(nethttp.Usage(g, rule), anyone, "User", user).Body.String(), `"used":1`)
			require.NoError(t, g.Limiter().Reset(t.Context(), check))
			assert.Equal(t, 200, get(h, anyone, "User", user).Code)
		}
		assert.Error(t, g.Limiter().Reset(t.Context(), fileRule(t, limit).Check("no address")))
	})
}

func TestAFileNamesTheCallersOfAWrappedKeyFunction(t *testing.T) {
	keys := map[string]keyfunc.Func{
		"token": func(r keyfunc.Request) string { return "v2:" + keyfunc.APIKey("K")(r) },
		"site": func(r keyfunc.Request) string {
			if key := keyfunc.IP()(r); key != anyone {
				return key
			}
			return "office"
		},
	}
	for name, caller := range map[string]string{"token": secret, "site": "office"} {
		path := save(t, oneRule("key: func "+name, limit, "deny: {keys: "+caller+"}"))
		h := serve(t, open(t, path, rulesfile.Config{Keys: keys}).Rule("r"))
		assert.Equal(t, 403, get(h, anyone, "K", secret).Code, name)
		assert.Equal(t, 200, get(h, "192.0.2.1", "K", "another").Code, name)
	}
}

func TestAFileNamesTheKeysThatAFunctionGivesOfItsOwn(t *testing.T) {
	renaming := func(f keyfunc.Func, id, name string) keyfunc.Func {
		renamed := f.Of(id)
		return func(r keyfunc.Request) string {
			if key := f(r); key != renamed {
				return key
			}
			return name
		}
	}
	owner := renaming(keyfunc.APIKey("K"), secret, "acme")
	config := rulesfile.Config{Keys: map[string]keyfunc.Func{"owner": owner, "site": renaming(keyfunc.IP(), anyone, "office")}}
	ruleOf := func(lines ...string) gate.Rule { return open(t, save(t, oneRule(lines...)), config).Rule("r") }
	for key, caller := range map[string]string{"func owner": "acme", "func site": "office", "[func owner, ip]": "acme|" + anyone} {
		ask := func(line string) *httptest.ResponseRecorder {
			return get(serve(t, ruleOf("key: "+key, limit, line)), anyone, "K", secret)
		}
		assert.Equal(t, 403, ask("deny: {keys: ['"+caller+"']}").Code, key)
		assert.Empty(t, limitOf(ask("allow: {keys: ['"+caller+"']}")), key)
		assert.Equal(t, "77", limitOf(ask("overrides: {'"+caller+"': 77/hour}")), key)
	}

	check := ruleOf("key: func site", limit, "overrides: {office: 77/hour}").Check("office")
	assert.Equal(t, "office", check.Key)
	assert.EqualValues(t, 77, check.Limit.Capacity())
	assert.Equal(t, keyfunc.Digest("raw"), ruleOf("key: func owner", limit, "deny: {keys: raw}").Check("raw").Key, "a secret stays out of Redis")
}

func TestAFileNamesARenamedKeyInAJoinedOne(t *testing.T) {
	owner := func(r keyfunc.Request) string {
		if key := keyfunc.APIKey("K")(r); key != keyfunc.Digest(secret) {
			return key
		}
		return "acme"
	}
	site := func(r keyfunc.Request) string {
		if key := keyfunc.IP()(r); key != "2001:db8::/64" {
			return key
		}
		return "office"
	}
	config := rulesfile.Config{Keys: map[string]keyfunc.Func{"owner": owner, "site": site}}
	for key, caller := range map[string]string{
		"[func owner, ip]":        "acme|2001:db8::1",
		"[func owner, apikey K]":  "acme|" + secret,
		"[func site, header K]":   "office|" + secret,
		"[func site, func owner]": "office|acme",
	} {
		t.Run(key, func(t *testing.T) {
			rule := open(t, save(t, oneRule("key: "+key, limit, "deny: {keys: ['"+caller+"']}")), config).Rule("r")
			assert.Equal(t, 403, get(serve(t, rule), "[2001:db8::1]:1", "K", secret).Code)
			assert.Equal(t, 200, get(serve(t, rule), "[2001:db8::1]:1", "K", "another").Code)
		})
	}
}

func TestALoadCallsAKeyFunctionTwiceHoweverManyCallersItNames(t *testing.T) {
	calls := 0
	keys := map[string]keyfunc.Func{"user": func(keyfunc.Request) string { calls++; return "" }}
	open(t, save(t, oneRule("key: func user", limit, "overrides: {a: 2/hour}", "deny: {keys: [b, c]}")), rulesfile.Config{Keys: keys})
	assert.Equal(t, 2, calls)
}

func TestCodeAddsToAFileRule(t *testing.T) {
	g := newGate(t, core.Config{}, gate.Config{})
	for _, text := range []string{"limit: 5/hour", "limit: 2 in flight", "limit: unlimited"} {
		calls := 0
		keys := map[string]keyfunc.Func{"user": func(keyfunc.Request) string { calls++; return "alice" }}
		rule := open(t, save(t, oneRule("key: func user", text)), rulesfile.Config{Keys: keys}).Rule("r")
		rule.Estimate, rule.MaxWait = func(keyfunc.Request) int64 { return 5 }, time.Millisecond
		h := nethttp.New(g, rule)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			assert.NoError(t, gate.From(r.Context()).SetCost("r", 5))
			assert.NoError(t, gate.From(r.Context()).Reset(r.Context(), "r"))
		}))
		assert.Equal(t, 200, get(h, anyone).Code, text)
		assert.Equal(t, 200, get(h, anyone).Code, text)
		assert.Equal(t, 2, calls)
	}
}

func TestBillingDateAnchorsOnlyACustomersOwnQuota(t *testing.T) {
	billed := time.Now().Add(-time.Hour).Truncate(time.Second)
	config := rulesfile.Config{BillingDate: func(r keyfunc.Request) (time.Time, error) {
		if r.Header("User") == "lost" {
			return time.Time{}, errors.New("no such customer")
		}
		return billed, nil
	}}
	for key, anchored := range map[string]bool{"header User": true, "header Absent": false, "global": false} {
		h := serve(t, open(t, save(t, oneRule("key: "+key, "limit: 5/month")), config).Rule("r"))
		_, end := core.Quota(5, core.Month).AnchoredAt(billed).PeriodAt(time.Now())
		assert.Equal(t, anchored, get(h, anyone, "User", "alice").Header().Get("X-RateLimit-Reset") == strconv.FormatInt(end.Unix(), 10), key)
		assert.Equal(t, anchored, get(h, anyone, "User", "lost").Code == 500, key)
	}
}

func TestOverageHoldsUnderABillingDate(t *testing.T) {
	billed := time.Now().Add(-time.Hour).Truncate(time.Second)
	_, end := core.Quota(1, core.Month).AnchoredAt(billed).PeriodAt(time.Now())
	config := rulesfile.Config{Plan: planHeader, BillingDate: func(keyfunc.Request) (time.Time, error) { return billed, nil }}
	path := save(t, oneRule("key: header User", "limit: 1/month", "plans: {pro: 1/month overage 2}", "overrides: {vip: 1/month overage 4}"))
	onBothStores(t, func(t *testing.T, store core.Config) {
		h := nethttp.New(newGate(t, store, gate.Config{}), open(t, path, config).Rule("r"))(ok)
		for user, admitted := range map[string]int{"free": 1, "pro": 3, "vip": 5} {
			for range admitted {
				w := get(h, anyone, "User", user, "Plan", user)
				assert.Equal(t, 200, w.Code, user)
				assert.Equal(t, "1", limitOf(w), user)
				assert.Equal(t, strconv.FormatInt(end.Unix(), 10), w.Header().Get("X-RateLimit-Reset"), user)
			}
			assert.Equal(t, 429, get(h, anyone, "User", user, "Plan", user).Code, user)
		}
	})
}

func TestDescribeKnowsAPlanThatIsAllOverage(t *testing.T) {
	assert.Contains(t, readRule(t, "limit: 0/month overage 5").Describe()[0], "Allows 0/month quota overage 5,")
	assert.Contains(t, readRule(t, "limit: 0/month").Describe()[0], "Allows nothing")
}

func TestMistakesAtSetUp(t *testing.T) {
	path := save(t, oneRule(limit, "plans: {pro: 2/hour}"))
	file := open(t, path, rulesfile.Config{})
	assert.PanicsWithValue(t, "headgate: "+path+`: a rule in use is missing: no rule is named "login"; the file has r`, func() { file.Rule("login") })
	assert.PanicsWithValue(t, "headgate: "+path+`:2: rule "r" has plans, but the program has no Config.Plan to choose one`, func() { file.Rule("r") })

	rule := fileRule(t, limit)
	rule.Key = keyfunc.Global()
	assert.Panics(t, func() { serve(t, rule) })

	_, err := rulesfile.Open(save(t, oneRule(limit, "key: func tenant")), rulesfile.Config{})
	assert.ErrorContains(t, err, `:4: the program has no key function "tenant"`)
}

func BenchmarkRule(b *testing.B) {
	for name, rule := range map[string]gate.Rule{
		"code": {Name: "r", Limit: core.FixedWindow(1e12, time.Hour)},
		"file": fileRule(b, "limit: 1000000000000/hour fixed window", "overrides: {10.0.0.1: 1/hour}", "deny: {ips: [192.0.2.0/24, 10.0.0.2]}"),
	} {
		b.Run(name, func(b *testing.B) {
			h, w := serve(b, rule), get(ok, anyone)
			r := &http.Request{RemoteAddr: anyone + ":1234"}
			b.ReportAllocs()
			for b.Loop() {
				h.ServeHTTP(w, r)
			}
		})
	}
}
