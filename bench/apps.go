package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/valyala/fasthttp"
)

// keyHeader carries a request's key. It is in canonical form.
const keyHeader = "X-Key"

// An app is a framework with one route, and perhaps a limiter before it.
type app interface {
	// serve answers on l until the scope ends.
	serve(sc *scope, l net.Listener)
	// decider hands it requests with no network. It reuses them, to add little of its own.
	decider() decider
}

func statusOutcome(status int) error {
	if status != http.StatusOK && status != http.StatusTooManyRequests {
		return fmt.Errorf("status %d", status)
	}
	return outcome(status == http.StatusOK, nil)
}

type stdApp struct{ http.Handler }

func (a stdApp) serve(sc *scope, l net.Listener) {
	server := &http.Server{Handler: a.Handler}
	serveUntilCleanup(sc, func() error { return server.Serve(l) }, server.Shutdown)
}

func serveUntilCleanup(sc *scope, serve func() error, shutdown func(context.Context) error) {
	ended := make(chan error, 1)
	go func() { ended <- serve() }()
	sc.Cleanup(func() {
		sc.note(shutdown(context.Background()))
		if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
			sc.note(err)
		}
	})
}

func (a stdApp) decider() decider {
	pool := sync.Pool{New: func() any {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set(keyHeader, "")
		return &exchange{request: r, key: r.Header[keyHeader], header: http.Header{}}
	}}
	return func(_ context.Context, key string) error {
		x := pool.Get().(*exchange)
		defer pool.Put(x)
		clear(x.header)
		x.key[0], x.status = key, http.StatusOK
		a.ServeHTTP(x, x.request)
		return statusOutcome(x.status)
	}
}

// An exchange is a request, and a ResponseWriter that drops the body.
type exchange struct {
	request *http.Request
	key     []string // the request's keyHeader
	header  http.Header
	status  int
}

func (x *exchange) Header() http.Header       { return x.header }
func (x *exchange) WriteHeader(status int)    { x.status = status }
func (*exchange) Write(b []byte) (int, error) { return len(b), nil }

type fastApp fasthttp.RequestHandler

func (a fastApp) serve(sc *scope, l net.Listener) {
	server := &fasthttp.Server{Handler: fasthttp.RequestHandler(a), NoDefaultServerHeader: true}
	serveUntilCleanup(sc, func() error { return server.Serve(l) }, func(ctx context.Context) error {
		err := server.ShutdownWithContext(ctx)
		_ = l.Close() // Shutdown misses a listener that Serve has yet to take.
		return err
	})
}

func (a fastApp) decider() decider {
	pool := sync.Pool{New: func() any {
		var request fasthttp.Request
		request.SetRequestURI("/")
		x := &fasthttp.RequestCtx{}
		x.Init(&request, nil, nil)
		return x
	}}
	return func(_ context.Context, key string) error {
		x := pool.Get().(*fasthttp.RequestCtx)
		defer pool.Put(x)
		x.Response.Reset()
		x.ResetUserValues()
		x.Request.Header.Set(keyHeader, key)
		a(x)
		return statusOutcome(x.Response.StatusCode())
	}
}
