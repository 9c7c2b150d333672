// This program limits a chi router by IP, by route and by user.
// It counts in the process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/chi
//	curl -i -H 'Authorization: Bearer demo' localhost:8080/api/me
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
)

type userKey struct{}

var (
	perIP   = gate.Rule{Name: "ip", Limit: core.TokenBucket(100, time.Minute)}
	login   = gate.Rule{Name: "login", Limit: core.SlidingLog(5, time.Minute), OnFailure: core.FailClosed}
	perUser = gate.Rule{Name: "user", Key: keyfunc.User(userKey{}), Limit: core.SlidingWindow(20, time.Minute)}
)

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

	router := chi.NewRouter()
	router.Use(nethttp.New(g, perIP))
	router.With(nethttp.New(g, login)).Post("/login", signIn)
	router.Route("/api", func(api chi.Router) {
		api.Use(auth, nethttp.New(g, perUser))
		api.Get("/me", me)
	})

	server := http.Server{Addr: "localhost:8080", Handler: router, ReadHeaderTimeout: 5 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func signIn(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

func me(w http.ResponseWriter, r *http.Request) {
	d, _ := gate.From(r.Context()).Rule("user")
	_, _ = fmt.Fprintf(w, "%d requests left\n", d.Remaining)
}

// auth stands in for your own.
func auth(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer demo" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, "alice")))
	})
}
