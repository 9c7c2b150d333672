package main

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/httprate"
	"github.com/gofiber/fiber/v2"
	fiberlimiter "github.com/gofiber/fiber/v2/middleware/limiter"
	fiber3 "github.com/gofiber/fiber/v3"
	fiber3limiter "github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"
	echo5middleware "github.com/labstack/echo/v5/middleware"
	"github.com/ulule/limiter/v3"
	ululegin "github.com/ulule/limiter/v3/drivers/middleware/gin"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
)

func keyOf(r *http.Request) string { return r.Header.Get(keyHeader) }

// ululeStd, like ululeGin, answers an error with 503. The default is to panic,
// which wrk's hanging up at the end of a run would set off.
func ululeStd(l *limiter.Limiter) stdMiddleware {
	return stdlib.NewMiddleware(l, stdlib.WithKeyGetter(keyOf),
		stdlib.WithErrorHandler(func(w http.ResponseWriter, _ *http.Request, _ error) {
			w.WriteHeader(http.StatusServiceUnavailable)
		})).Handler
}

func ululeGin(l *limiter.Limiter) gin.HandlerFunc {
	return ululegin.NewMiddleware(l,
		ululegin.WithKeyGetter(func(c *gin.Context) string { return keyOf(c.Request) }),
		ululegin.WithErrorHandler(func(c *gin.Context, _ error) { c.Status(http.StatusServiceUnavailable) }))
}

func ululeEcho(l *limiter.Limiter) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			r := c.Request()
			if status := askUlule(r.Context(), l, keyOf(r), c.Response().Header().Set); status != http.StatusOK {
				return c.NoContent(status)
			}
			return next(c)
		}
	}
}

func ululeEcho5(l *limiter.Limiter) echo5.MiddlewareFunc {
	return func(next echo5.HandlerFunc) echo5.HandlerFunc {
		return func(c *echo5.Context) error {
			r := c.Request()
			if status := askUlule(r.Context(), l, keyOf(r), c.Response().Header().Set); status != http.StatusOK {
				return c.NoContent(status)
			}
			return next(c)
		}
	}
}

func ululeFiber(l *limiter.Limiter) fiber.Handler {
	return func(c *fiber.Ctx) error {
		if status := askUlule(c.UserContext(), l, c.Get(keyHeader), c.Set); status != http.StatusOK {
			return c.SendStatus(status)
		}
		return c.Next()
	}
}

func ululeFiber3(l *limiter.Limiter) fiber3.Handler {
	return func(c fiber3.Ctx) error {
		if status := askUlule(c.Context(), l, c.Get(keyHeader), c.Set); status != http.StatusOK {
			return c.SendStatus(status)
		}
		return c.Next()
	}
}

// askUlule does the work of ulule's drivers, for a framework that has none.
func askUlule(ctx context.Context, l *limiter.Limiter, key string, setHeader func(name, value string)) (status int) {
	state, err := l.Get(ctx, key)
	if err != nil {
		return http.StatusServiceUnavailable
	}
	setHeader("X-RateLimit-Limit", strconv.FormatInt(state.Limit, 10))
	setHeader("X-RateLimit-Remaining", strconv.FormatInt(state.Remaining, 10))
	setHeader("X-RateLimit-Reset", strconv.FormatInt(state.Reset, 10))
	if state.Reached {
		return http.StatusTooManyRequests
	}
	return http.StatusOK
}

func httprateStd(s setup) stdMiddleware {
	return httprate.LimitBy(int(s.limit), period, func(r *http.Request) (string, error) { return keyOf(r), nil })
}

// httprateGin, like httprateEcho, calls httprate directly, so that it does not
// pay for a wrapper of net/http middleware.
func httprateGin(s setup) gin.HandlerFunc {
	l := httprate.NewRateLimiter(int(s.limit), period)
	return func(c *gin.Context) {
		if l.RespondOnLimit(c.Writer, c.Request, keyOf(c.Request)) {
			c.Abort()
		}
	}
}

func httprateEcho(s setup) echo.MiddlewareFunc {
	l := httprate.NewRateLimiter(int(s.limit), period)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if l.RespondOnLimit(c.Response(), c.Request(), keyOf(c.Request())) {
				return nil
			}
			return next(c)
		}
	}
}

func ownEcho5(s setup) echo5.MiddlewareFunc {
	return echo5middleware.RateLimiterWithConfig(echo5middleware.RateLimiterConfig{
		IdentifierExtractor: func(c *echo5.Context) (string, error) { return keyOf(c.Request()), nil },
		Store: echo5middleware.NewRateLimiterMemoryStoreWithConfig(echo5middleware.RateLimiterMemoryStoreConfig{
			Rate: float64(s.limit) / period.Seconds(), Burst: int(s.limit), ExpiresIn: period,
		}),
	})
}

// ownFiber copies the key, since the store keeps it and Fiber reuses its memory.
func ownFiber(s setup) fiber.Handler {
	return fiberlimiter.New(fiberlimiter.Config{
		Max: int(s.limit), Expiration: period,
		KeyGenerator: func(c *fiber.Ctx) string { return strings.Clone(c.Get(keyHeader)) },
	})
}

// ownFiber3 need not, since that store makes its own copy.
func ownFiber3(s setup) fiber3.Handler {
	return fiber3limiter.New(fiber3limiter.Config{
		Max: int(s.limit), Expiration: period,
		KeyGenerator: func(c fiber3.Ctx) string { return c.Get(keyHeader) },
	})
}
