// Package fasttest is the part of a harness that frameworks built on fasthttp share.
package fasttest

import (
	"bufio"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/valyala/fasthttp"

	"github.com/headgate/headgate/adapter/adaptertest"
)

// Serve does any action but [adaptertest.Reroute]. frameworkError is the framework's own error for the action's status.
func Serve(ctx *fasthttp.RequestCtx, a adaptertest.Action, frameworkError error) error {
	if a.ClearHeader {
		ctx.Response.Reset()
	}
	for name, lines := range a.Header {
		for _, line := range lines {
			ctx.Response.Header.Add(name, line)
		}
	}
	switch a.Kind {
	case adaptertest.FrameworkError:
		return frameworkError
	case adaptertest.DomainError:
		return a.Err()
	case adaptertest.WriteThenPanic:
		ctx.SetStatusCode(a.Status)
		panic("after the status")
	case adaptertest.Stream:
		ctx.SetBodyStreamWriter(func(w *bufio.Writer) { a.Stream(w, w.Flush) })
	case adaptertest.Upgrade:
		ctx.SetStatusCode(fasthttp.StatusSwitchingProtocols)
		ctx.Response.Header.Set(fasthttp.HeaderConnection, "Upgrade")
		ctx.Response.Header.Set(fasthttp.HeaderUpgrade, adaptertest.Protocol)
		ctx.Hijack(a.Talk)
	default:
		ctx.SetStatusCode(a.Status)
		ctx.SetBodyString(a.Body)
	}
	return nil
}

// Listen runs serve until the test ends.
func Listen(t *testing.T, listener net.Listener, serve func(net.Listener) error) {
	served := make(chan error, 1)
	go func() { served <- serve(listener) }()
	t.Cleanup(func() {
		// Closing the listener skips Shutdown's 100 ms of polling; the client closes its own connections.
		assert.NoError(t, listener.Close())
		assert.NoError(t, <-served)
	})
}

// NewRequest returns GET /, to hand to a handler without a network.
func NewRequest() *fasthttp.RequestCtx {
	ctx := new(fasthttp.RequestCtx)
	ctx.Init(new(fasthttp.Request), &net.TCPAddr{IP: net.IPv4(203, 0, 113, 7), Port: 50001}, nil)
	ctx.Request.Header.SetMethod(fasthttp.MethodGet)
	return ctx
}

// Benchmark is [adaptertest.Benchmark] for fasthttp.
func Benchmark(b *testing.B, handler fasthttp.RequestHandler) {
	ctx := NewRequest()
	b.ReportAllocs()
	for b.Loop() {
		ctx.Response.Reset()
		ctx.ResetUserValues()
		handler(ctx)
	}
	assert.Equal(b, fasthttp.StatusOK, ctx.Response.StatusCode())
}
