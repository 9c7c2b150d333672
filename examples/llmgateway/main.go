// This program is an LLM gateway on net/http. Each organisation gets 60 requests and 10,000 tokens a minute, and
// 4 streams at once. It counts in the process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/llmgateway
//	curl -N -H 'X-API-Key: demo' -d '{"prompt":"say this back","max_tokens":500}' localhost:8080/v1/complete
//	curl -H 'X-API-Key: demo' localhost:8080/v1/usage
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
)

const (
	maxTokens     = 4096
	maxBody       = 16 << 10
	streamTimeout = 5 * time.Minute
)

type (
	orgKey        struct{}
	completionKey struct{}
)

var (
	// This one goes before auth, to slow down the guessing of keys.
	perIP = gate.Rule{Name: "ip", Limit: core.TokenBucket(600, time.Minute)}

	byOrg    = keyfunc.User(orgKey{})
	requests = gate.Rule{Name: "requests", Key: byOrg, Limit: core.SlidingWindow(60, time.Minute)}
	streams  = gate.Rule{Name: "streams", Key: byOrg, Limit: core.InFlight(4)}
	tokens   = gate.Rule{
		Name: "tokens", Key: byOrg, Limit: core.TokenBucket(10_000, time.Minute),
		Estimate: func(r keyfunc.Request) int64 {
			c := r.Value(completionKey{}).(completion)
			return int64(len(c.Prompt)/4) + c.MaxTokens
		},
	}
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
	server := &http.Server{
		Addr: "localhost:8080", Handler: newHandler(g, parrot),
		ReadTimeout: 10 * time.Second, WriteTimeout: streamTimeout, // a client that stops reading holds a slot
	}
	log.Fatal(server.ListenAndServe())
}

func newHandler(g *gate.Gate, upstream model) http.Handler {
	limit := nethttp.New(g, requests, tokens, streams)
	mux := http.NewServeMux()
	mux.Handle("POST /v1/complete", readCompletion(limit(relay(upstream))))
	mux.Handle("GET /v1/usage", nethttp.Usage(g, requests, tokens, streams))
	return nethttp.New(g, perIP)(auth(mux))
}

// relay streams the model's answer, and then records what it really cost.
func relay(upstream model) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// The model reports its tokens last. So read to the end even if the client hangs up, or that would be a
		// way to dodge the bill.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), streamTimeout)
		defer cancel()

		w.Header().Set("Content-Type", "text/event-stream")
		started := false
		used, err := upstream(ctx, ctx.Value(completionKey{}).(completion), func(text string) {
			started = true
			send(w, "text", text)
		})
		switch {
		case err == nil:
		case started:
			send(w, "error", "the model failed")
			return // nobody knows the true cost, so the estimate stands
		default:
			http.Error(w, "the model failed", http.StatusBadGateway)
			used = 0
		}
		if err := gate.From(ctx).SetCost(tokens.Name, used); err != nil {
			log.Print(err)
		}
	}
}

// send writes one server-sent event. It ignores errors, which mean that the client has gone.
func send(w http.ResponseWriter, event, text string) {
	data, _ := json.Marshal(text)
	_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
	_ = http.NewResponseController(w).Flush()
}

// readCompletion runs before the limits, because the estimate comes from the body.
func readCompletion(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var c completion
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&c)
		if err != nil || c.MaxTokens < 1 || c.MaxTokens > maxTokens {
			http.Error(w, fmt.Sprintf("send JSON with a prompt, and max_tokens from 1 to %d", maxTokens), http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), completionKey{}, c)))
	})
}

// orgs stands in for your database. Its keys are digests of API keys.
var orgs = map[string]string{keyfunc.Digest("demo"): "org_1", keyfunc.Digest("demo-2"): "org_2"}

func auth(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		org, ok := orgs[keyfunc.Digest(r.Header.Get("X-API-Key"))]
		if !ok {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), orgKey{}, org)))
	})
}
