package echo5mw_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/labstack/echo/v5"
	"github.com/labstack/echo/v5/middleware"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/contrib/echo5mw"
)

func TestMiddleware(t *testing.T) { adaptertest.RunHTTP(t, build) }

func build(app adaptertest.App) http.Handler {
	e := echo.New()
	e.Logger = slog.New(slog.NewTextHandler(app.Log, nil))
	if fallback := e.HTTPErrorHandler; app.MapError != nil {
		e.HTTPErrorHandler = func(c *echo.Context, err error) {
			if status := app.MapError(err); status != 0 {
				err = echo.NewHTTPError(status, "")
			}
			fallback(c, err)
		}
	}
	logger := middleware.RequestLoggerWithConfig(middleware.RequestLoggerConfig{
		LogStatus: true,
		LogValuesFunc: func(c *echo.Context, v middleware.RequestLoggerValues) error {
			c.Logger().Info("request", "status", v.Status)
			return nil
		},
	})
	cors := before(func(c *echo.Context) { c.Response().Header().Set(adaptertest.CORSHeader, "*") })
	auth := before(func(c *echo.Context) { c.Set(adaptertest.UserKey, c.Request().Header.Get(adaptertest.UserHeader)) })
	handler := func(c *echo.Context) error {
		a := app.Handler(c.Request().Context(), c.QueryParam("do"))
		if a.Kind == adaptertest.Reroute {
			c.Request().URL.Path = a.Path
			e.ServeHTTP(c.Response(), c.Request())
			return nil
		}
		return a.ServeOrFail(c.Response(), echo.NewHTTPError(a.Status, ""))
	}

	e.Use(logger, middleware.Recover(), cors, echo5mw.New(app.Gate, app.Router...))
	e.Any("/open", handler)
	api := e.Group("/api", auth, echo5mw.New(app.Gate, app.Group...))
	api.Any("/list", handler)
	api.Any("/usage", echo5mw.Usage(app.Gate, app.Usage...))
	api.Any("/items/:id", handler, echo5mw.New(app.Gate, app.Route...))
	return e
}

func before(step func(*echo.Context)) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			step(c)
			return next(c)
		}
	}
}

func TestAWrappedWriterDoesNotHideTheStatus(t *testing.T) {
	handlers := map[string]echo.HandlerFunc{
		"no body": func(c *echo.Context) error { return c.NoContent(http.StatusUnauthorized) },
		"JSON":    func(c *echo.Context) error { return c.JSON(http.StatusUnauthorized, "no") },
		"error":   func(*echo.Context) error { return echo.ErrUnauthorized },
	}
	for name, handler := range handlers {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			t.Run(name+" "+method, func(t *testing.T) {
				g, rule := adaptertest.Roomy(t)
				var seen []int
				rule.CountIf = func(status int) bool {
					seen = append(seen, status)
					return true
				}
				e := echo.NewWithConfig(echo.Config{Router: echo.NewRouter(echo.RouterConfig{AutoHandleHEAD: true})})
				e.Use(middleware.GzipWithConfig(middleware.GzipConfig{MinLength: 1000}))
				e.GET("/", handler, echo5mw.New(g, rule))

				w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/", nil)
				r.Header.Set("Accept-Encoding", "gzip")
				e.ServeHTTP(w, r)
				assert.Equal(t, http.StatusUnauthorized, w.Code)
				assert.Equal(t, []int{http.StatusUnauthorized}, seen)
			})
		}
	}
}

func BenchmarkMiddleware(b *testing.B) {
	e := echo.New()
	e.GET("/", func(*echo.Context) error { return nil }, echo5mw.New(adaptertest.Roomy(b)))
	adaptertest.Benchmark(b, e)
}
