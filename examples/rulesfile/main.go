// This program takes its limits from limits.yaml, and follows the file while it serves.
// It counts in the process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/rulesfile examples/rulesfile/limits.yaml
//	curl -i -H 'X-API-Key: demo-pro' localhost:8080/api/search
package main

import (
	"log"
	"net/http"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
	"github.com/headgate/headgate/rulesfile"
)

func main() {
	path := "limits.yaml"
	if len(os.Args) > 1 {
		path = os.Args[1]
	}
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
	file, err := rulesfile.Open(path, rulesfile.Config{Plan: plan})
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: "localhost:8080", Handler: routes(g, file), ReadHeaderTimeout: 5 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func routes(g *gate.Gate, file *rulesfile.File) http.Handler {
	done := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	api, monthly := file.Rule("api"), file.Rule("monthly")

	mux := http.NewServeMux()
	mux.Handle("POST /login", nethttp.New(g, file.Rule("login"))(done))
	mux.Handle("GET /api/search", nethttp.New(g, api, monthly, file.Rule("search"))(done))
	mux.Handle("GET /api/usage", nethttp.Usage(g, api, monthly))
	return nethttp.New(g, file.Rule("ip"))(mux)
}

// plans stands in for your customer records. A real service also puts auth before the API's rules.
var plans = map[string]string{keyfunc.Digest("demo-pro"): "pro", keyfunc.Digest("demo-enterprise"): "enterprise"}

func plan(r keyfunc.Request) (string, error) {
	return plans[keyfunc.Digest(r.Header("X-API-Key"))], nil
}
