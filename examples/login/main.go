// This program guards a login on Echo. Five wrong passwords lock an account for 15 minutes, and twenty lock an
// address. Each further lockout of an account within a day lasts twice as long, up to 8 hours. It counts in the
// process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/login
//	curl -i -d account=demo -d password=wrong localhost:8080/login
package main

import (
	"context"
	"crypto/subtle"
	"errors"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/echomw"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

const (
	accountKey   = "account"
	firstLockout = 15 * time.Minute
)

var (
	perAccount = failures("login-account", keyfunc.User(accountKey), 5)
	perIP      = failures("login-ip", keyfunc.IP(), 20)
)

func failures(name string, key keyfunc.Func, n int64) gate.Rule {
	return gate.Rule{
		Name:      name,
		Key:       key,
		Limit:     core.SlidingLog(n, 15*time.Minute).WithLockout(firstLockout),
		CountIf:   func(status int) bool { return status == http.StatusUnauthorized },
		OnFailure: core.FailClosed, // an outage must not be a time for guessing
	}
}

func main() {
	var config core.Config
	if url := os.Getenv("REDIS_URL"); url != "" {
		options, err := redis.ParseURL(url)
		if err != nil {
			log.Fatal(err)
		}
		config.Redis = redis.NewClient(options)
	}
	limiter, err := core.New(config)
	if err != nil {
		log.Fatal(err)
	}
	g, err := gate.New(gate.Config{Limiter: limiter})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(newServer(g).Start("localhost:8080"))
}

func newServer(g *gate.Gate) *echo.Echo {
	e := echo.New()
	e.Use(middleware.Recover(), middleware.BodyLimit("4K"))
	e.POST("/login", signIn, readAccount, echomw.New(g, perIP, perAccount), penalize(g.Limiter()))
	return e
}

// readAccount gives the rule and the handler one spelling of the name. Otherwise "Demo" would get five more guesses.
func readAccount(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		account := strings.ToLower(strings.TrimSpace(c.FormValue("account")))
		if account == "" {
			return echo.NewHTTPError(http.StatusBadRequest, "account is required")
		}
		c.Set(accountKey, account)
		return next(c)
	}
}

// penalize lengthens the lockout that a wrong password has just begun.
func penalize(limiter *core.Limiter) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			outcome := next(c)
			ctx := context.WithoutCancel(c.Request().Context()) // hanging up must not dodge the penalty
			// Of the admitted requests, only the one that used up the allowance has LockedOut set.
			d, _ := gate.From(ctx).Rule(perAccount.Name)
			if d.LockedOut && errors.Is(outcome, echo.ErrUnauthorized) {
				if err := lengthenLockout(ctx, limiter, c.Get(accountKey).(string)); err != nil {
					c.Logger().Error(err) // the usual lockout still holds
				}
			}
			return outcome
		}
	}
}

func lengthenLockout(ctx context.Context, limiter *core.Limiter, account string) error {
	// This limit only counts lockouts. Its Used stops at 6, which caps the penalty.
	lockouts, err := limiter.Allow(ctx, core.Check{Name: "login-lockouts", Key: account, Limit: core.SlidingLog(6, 24*time.Hour)})
	if err != nil || lockouts.Used < 2 {
		return err
	}
	return limiter.Block(ctx, firstLockout<<(lockouts.Used-1), perAccount.Check(account))
}

func signIn(c echo.Context) error {
	if !passwordMatches(c.Get(accountKey).(string), c.FormValue("password")) {
		return echo.ErrUnauthorized
	}
	// Only the account starts afresh. If the address did too, a guesser could sign in to their own account
	// between guesses.
	ctx := c.Request().Context()
	if err := gate.From(ctx).Reset(ctx, perAccount.Name); err != nil {
		c.Logger().Error(err) // the password was right, and the old failures will expire
	}
	return c.NoContent(http.StatusNoContent) // start the session here
}

// passwordMatches stands in for your user table and its password hashes.
func passwordMatches(account, password string) bool {
	return subtle.ConstantTimeCompare([]byte(password), []byte("open-sesame")) == 1 && account == "demo"
}
