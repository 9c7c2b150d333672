package headgate_test

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/gofiber/fiber/v2"
	fiberlogger "github.com/gofiber/fiber/v2/middleware/logger"
	fiberrecover "github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/adapter/adaptertest/fasttest"
	"github.com/headgate/headgate/echomw"
	"github.com/headgate/headgate/fibermw"
	"github.com/headgate/headgate/ginmw"
	"github.com/headgate/headgate/nethttp"
)

// TestMiddleware runs the table of behaviours in adapter/adaptertest on every adapter and both stores.
func TestMiddleware(t *testing.T) {
	gin.SetMode(gin.TestMode)
	for name, build := range map[string]func(adaptertest.App) http.Handler{
		"ServeMux": serveMuxApp, "chi": chiApp, "Gin": ginApp, "Echo": echoApp,
	} {
		t.Run(name, func(t *testing.T) { adaptertest.RunHTTP(t, build) })
	}
	for name, config := range map[string]fiber.Config{
		"Fiber":              {},
		"Fiber with options": {DisableHeaderNormalizing: true, UnescapePath: true, StreamRequestBody: true},
	} {
		t.Run(name, func(t *testing.T) { adaptertest.Run(t, fiberHarness(config)) })
	}
}

// httpSteps returns the parts that ServeMux and chi share. ServeMux has no logger, so it borrows chi's.
func httpSteps(app adaptertest.App, reroute http.HandlerFunc) (logger, cors, auth func(http.Handler) http.Handler, handler http.HandlerFunc) {
	logger = chimiddleware.RequestLogger(&chimiddleware.DefaultLogFormatter{Logger: log.New(app.Log, "", 0), NoColor: true})
	cors = chimiddleware.SetHeader(adaptertest.CORSHeader, "*")
	auth = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			//nolint:staticcheck // one key has to suit every framework, and Echo takes only strings
			ctx := context.WithValue(r.Context(), adaptertest.UserKey, r.Header.Get(adaptertest.UserHeader))
			next.ServeHTTP(w, r.WithContext(ctx))
		})
	}
	handler = func(w http.ResponseWriter, r *http.Request) {
		switch a := app.Handler(r.Context(), r.URL.Query().Get("do")); a.Kind { // net/http has no errors to return
		case adaptertest.FrameworkError:
			http.Error(w, "failed", a.Status)
		case adaptertest.DomainError:
			http.Error(w, "failed", app.StatusOf(a.Err()))
		case adaptertest.Reroute:
			r.URL.Path = a.Path
			reroute(w, r)
		default:
			a.Serve(w)
		}
	}
	return logger, cors, auth, handler
}

func serveMuxApp(app adaptertest.App) http.Handler {
	var router http.Handler
	logger, cors, auth, handler := httpSteps(app, func(w http.ResponseWriter, r *http.Request) { router.ServeHTTP(w, r) })
	api := http.NewServeMux()
	api.Handle("/api/list", handler)
	api.Handle("/api/items/{id}", nethttp.New(app.Gate, app.Route...)(handler))
	api.Handle("/api/usage", nethttp.Usage(app.Gate, app.Usage...))
	mux := http.NewServeMux()
	mux.Handle("/open", handler)
	mux.Handle("/api/", auth(nethttp.New(app.Gate, app.Group...)(api)))
	router = logger(chimiddleware.Recoverer(cors(nethttp.New(app.Gate, app.Router...)(mux))))
	return router
}

func chiApp(app adaptertest.App) http.Handler {
	router := chi.NewRouter()
	logger, cors, auth, handler := httpSteps(app, func(w http.ResponseWriter, r *http.Request) {
		router.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), chi.RouteCtxKey, nil)))
	})
	router.Use(logger, chimiddleware.Recoverer, cors, nethttp.New(app.Gate, app.Router...))
	router.Handle("/open", handler)
	router.Route("/api", func(api chi.Router) {
		api.Use(auth, nethttp.New(app.Gate, app.Group...))
		api.Handle("/list", handler)
		api.Handle("/usage", nethttp.Usage(app.Gate, app.Usage...))
		api.With(nethttp.New(app.Gate, app.Route...)).Handle("/items/{id}", handler)
	})
	return router
}

func ginApp(app adaptertest.App) http.Handler {
	router := gin.New()
	cors := func(c *gin.Context) { c.Header(adaptertest.CORSHeader, "*") }
	auth := func(c *gin.Context) { c.Set(adaptertest.UserKey, c.GetHeader(adaptertest.UserHeader)) }
	handler := func(c *gin.Context) {
		switch a := app.Handler(c, c.Query("do")); a.Kind {
		case adaptertest.FrameworkError:
			_ = c.AbortWithError(a.Status, a.Err())
		case adaptertest.DomainError:
			_ = c.Error(a.Err())
		case adaptertest.Reroute:
			c.Request.URL.Path = a.Path
			router.HandleContext(c)
			c.Abort() // or Gin 1.10 runs the end of the second route again
		default:
			a.Serve(c.Writer)
		}
	}
	handleErrors := func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 && !c.Writer.Written() {
			c.String(app.StatusOf(c.Errors.Last()), "failed")
		}
	}

	router.Use(gin.LoggerWithWriter(app.Log), gin.RecoveryWithWriter(nil), handleErrors, cors,
		ginmw.New(app.Gate, app.Router...))
	router.Any("/open", handler)
	api := router.Group("/api", auth, ginmw.New(app.Gate, app.Group...))
	api.Any("/list", handler)
	api.Any("/usage", ginmw.Usage(app.Gate, app.Usage...))
	api.Any("/items/:id", ginmw.New(app.Gate, app.Route...), handler)
	return router
}

func echoApp(app adaptertest.App) http.Handler {
	before := func(step func(echo.Context)) echo.MiddlewareFunc {
		return func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				step(c)
				return next(c)
			}
		}
	}
	logger := echomiddleware.RequestLoggerWithConfig(echomiddleware.RequestLoggerConfig{
		LogStatus: true,
		LogValuesFunc: func(_ echo.Context, v echomiddleware.RequestLoggerValues) error {
			slog.New(slog.NewTextHandler(app.Log, nil)).Info("request", "status", v.Status)
			return nil
		},
	})
	cors := before(func(c echo.Context) { c.Response().Header().Set(adaptertest.CORSHeader, "*") })
	auth := before(func(c echo.Context) { c.Set(adaptertest.UserKey, c.Request().Header.Get(adaptertest.UserHeader)) })
	handler := func(c echo.Context) error {
		a := app.Handler(c.Request().Context(), c.QueryParam("do"))
		if a.Kind == adaptertest.Reroute {
			c.Request().URL.Path = a.Path
			c.Echo().ServeHTTP(c.Response(), c.Request())
			return nil
		}
		return a.ServeOrFail(c.Response(), echo.NewHTTPError(a.Status))
	}

	e := echo.New()
	e.Logger.SetOutput(io.Discard)
	if app.MapError != nil {
		e.HTTPErrorHandler = func(err error, c echo.Context) {
			if status := app.MapError(err); status != 0 {
				err = echo.NewHTTPError(status)
			}
			e.DefaultHTTPErrorHandler(err, c)
		}
	}
	e.Use(logger, echomiddleware.Recover(), cors, echomw.New(app.Gate, app.Router...))
	e.Any("/open", handler)
	api := e.Group("/api", auth, echomw.New(app.Gate, app.Group...))
	api.Any("/list", handler)
	api.Any("/usage", echomw.Usage(app.Gate, app.Usage...))
	api.Any("/items/:id", handler, echomw.New(app.Gate, app.Route...))
	return e
}

func fiberHarness(config fiber.Config) adaptertest.Harness {
	config.DisableStartupMessage = true
	return func(t *testing.T, app adaptertest.App, listener net.Listener) {
		cors := func(c *fiber.Ctx) error {
			c.Set(adaptertest.CORSHeader, "*")
			return c.Next()
		}
		auth := func(c *fiber.Ctx) error {
			c.Locals(adaptertest.UserKey, c.Get(adaptertest.UserHeader))
			return c.Next()
		}
		handler := func(c *fiber.Ctx) error {
			a := app.Handler(c.UserContext(), c.Query("do"))
			if a.Kind == adaptertest.Reroute {
				c.Path(a.Path)
				return c.RestartRouting()
			}
			return fasttest.Serve(c.Context(), a, fiber.NewError(a.Status))
		}
		// The default format has a clock, whose goroutine never stops.
		logger := fiberlogger.New(fiberlogger.Config{Output: app.Log, Format: "${path} ${status}\n"})

		config := config
		if app.MapError != nil {
			config.ErrorHandler = func(c *fiber.Ctx, err error) error {
				if status := app.MapError(err); status != 0 {
					return c.SendStatus(status)
				}
				return fiber.DefaultErrorHandler(c, err)
			}
		}
		router := fiber.New(config)
		router.Use(logger, fiberrecover.New(), cors, fibermw.New(app.Gate, app.Router...))
		router.All("/open", handler)
		api := router.Group("/api", auth, fibermw.New(app.Gate, app.Group...))
		api.All("/list", handler)
		api.All("/usage", fibermw.Usage(app.Gate, app.Usage...))
		api.All("/items/:id", fibermw.New(app.Gate, app.Route...), handler)

		fasttest.Listen(t, listener, router.Listener)
	}
}
