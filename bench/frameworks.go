package main

import (
	"io"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	fiber3 "github.com/gofiber/fiber/v3"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"
	"github.com/ulule/limiter/v3"

	"github.com/headgate/headgate/contrib/echo5mw"
	"github.com/headgate/headgate/contrib/fiber3mw"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/echomw"
	"github.com/headgate/headgate/fibermw"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/ginmw"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
)

// A framework builds apps from middleware of type M.
type framework[M any] struct {
	name     string
	newApp   func(...M) app
	headgate func(*gate.Gate, ...gate.Rule) M
	ulule    func(*limiter.Limiter) M
}

type stdMiddleware = func(http.Handler) http.Handler

var (
	onNetHTTP = framework[stdMiddleware]{"nethttp", newNetHTTP, nethttp.New, ululeStd}
	onGin     = framework[gin.HandlerFunc]{"gin", newGin, ginmw.New, ululeGin}
	onEcho    = framework[echo.MiddlewareFunc]{"echo", newEcho, echomw.New, ululeEcho}
	onEcho5   = framework[echo5.MiddlewareFunc]{"echo5", newEcho5, echo5mw.New, ululeEcho5}
	onFiber   = framework[fiber.Handler]{"fiber", newFiber, fibermw.New, ululeFiber}
	onFiber3  = framework[fiber3.Handler]{"fiber3", newFiber3, fiber3mw.New, ululeFiber3}
)

// adapterScenarios give a framework's own limiter the rival's place where it
// sets headers. Gin has none, and that of Echo v4 sets no headers.
func adapterScenarios() []scenario {
	return []scenario{
		onNetHTTP.inProcess("httprate", httprateStd, halfTheAddedTime),
		onGin.inProcess("httprate", httprateGin, halfTheAddedTime),
		onEcho.inProcess("httprate", httprateEcho, halfTheAddedTime),
		onEcho5.inProcess("echo RateLimiter", ownEcho5, halfTheAddedTime),
		onFiber.inProcess("fiber limiter", ownFiber, noMoreAddedTime),
		onFiber3.inProcess("fiber limiter", ownFiber3, noMoreAddedTime),
		interceptorScenario(),
	}
}

func httpScenarios() []scenario {
	std := onNetHTTP.underWrk()
	std.optional = false
	std.target, std.headline = all(std.target, keeps(80)), "HTTP on net/http, 128 connections"
	std.contenders = append(std.contenders, onNetHTTP.withUlule(ululePipelined.name, pipelinedUlule).as(reference))
	return []scenario{std, onGin.underWrk(), onEcho.underWrk(), onFiber.underWrk()}
}

func (f framework[M]) inProcess(rivalName string, middleware func(setup) M, t target) scenario {
	return scenario{
		name: "adapter-" + f.name, callers: 1, keys: 10_000, limit: 100_000, topology: inProcess, driver: inBulk,
		contenders: f.against(f.with(rivalName, middleware), f.withHeadgate("headgate", core.SlidingWindow)),
		basis:      byAddedTime, target: t,
	}
}

func (f framework[M]) underWrk() scenario {
	return scenario{
		name: "http-" + f.name, optional: true, callers: 128, keys: 10_000, limit: 100_000, topology: standalone, driver: overHTTP,
		contenders: f.against(f.withUlule(ulule.name, plainUlule), f.withHeadgate("headgate", core.SlidingWindow)),
		target:     speedUp(1.5),
	}
}

func (f framework[M]) against(other, ours contender) []contender {
	bare := contender{name: "no limiter", role: baseline, build: func(setup) app { return f.newApp() }}
	return []contender{bare, other.as(rival), ours}
}

func (f framework[M]) withHeadgate(name string, a algorithm) contender {
	return f.with(name, func(s setup) M { return f.headgate(s.gateAndRule(a)) })
}

func (s setup) gateAndRule(a algorithm) (*gate.Gate, gate.Rule) {
	// Failing closed turns a degraded answer into a 503, which does not count.
	g, err := gate.New(gate.Config{Limiter: s.limiter(core.Config{OnFailure: core.FailClosed})})
	s.check(err)
	return g, gate.Rule{Name: "key", Key: keyfunc.Header(keyHeader), Limit: a(s.limit, period)}
}

func (f framework[M]) withUlule(name string, newLimiter func(setup) *limiter.Limiter) contender {
	return f.with(name, func(s setup) M { return f.ulule(newLimiter(s)) })
}

func (f framework[M]) with(name string, middleware func(setup) M) contender {
	return contender{name: name, build: func(s setup) app { return f.newApp(middleware(s)) }}
}

const body = "ok"

func newNetHTTP(middleware ...stdMiddleware) app {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	var h http.Handler = mux
	for _, m := range middleware {
		h = m(h)
	}
	return stdApp{h}
}

func init() { gin.SetMode(gin.ReleaseMode) }

func newGin(middleware ...gin.HandlerFunc) app {
	router := gin.New()
	router.Use(middleware...)
	router.GET("/", func(c *gin.Context) { c.String(http.StatusOK, body) })
	return stdApp{router}
}

func newEcho(middleware ...echo.MiddlewareFunc) app {
	e := echo.New()
	e.Use(middleware...)
	e.GET("/", func(c echo.Context) error { return c.String(http.StatusOK, body) })
	return stdApp{e}
}

func newEcho5(middleware ...echo5.MiddlewareFunc) app {
	e := echo5.New()
	e.Use(middleware...)
	e.GET("/", func(c *echo5.Context) error { return c.String(http.StatusOK, body) })
	return stdApp{e}
}

func newFiber(middleware ...fiber.Handler) app {
	router := fiber.New()
	for _, m := range middleware {
		router.Use(m)
	}
	router.Get("/", func(c *fiber.Ctx) error { return c.SendString(body) })
	return fastApp(router.Handler())
}

func newFiber3(middleware ...fiber3.Handler) app {
	router := fiber3.New()
	for _, m := range middleware {
		router.Use(m)
	}
	router.Get("/", func(c fiber3.Ctx) error { return c.SendString(body) })
	return fastApp(router.Handler())
}
