package fiberview

import (
	"context"
	"slices"
	"strings"
)

// exchange is a gate.Exchange over Fiber.
type exchange[C Ctx] struct {
	source[C]
	headers []header // what is on the response, to put back if fasthttp resets it
	endings []ending
}

type header struct {
	name   string
	values []string
}

func (*exchange[C]) Keep(s string) string { return strings.Clone(s) }

func (x *exchange[C]) SetContext(ctx context.Context) { x.version.SetContext(x.c, ctx) }

func (x *exchange[C]) SetHeader(name string, values []string) {
	for i := range x.headers {
		if x.headers[i].name == name {
			x.headers = slices.Delete(x.headers, i, i+1)
			break
		}
	}
	if len(values) > 0 {
		x.headers = append(x.headers, header{name, values})
	}
	x.write(name, values)
}

func (x *exchange[C]) write(name string, values []string) {
	response := &x.fast.Response.Header
	if len(values) == 1 {
		response.SetCanonical([]byte(name), []byte(values[0]))
		return
	}
	response.Del(name)
	for _, value := range values {
		response.Add(name, value)
	}
}

func (x *exchange[C]) Next() error {
	err := x.c.Next()
	if x.version.TimeoutStatus(x.c) != 0 {
		return err
	}
	// fasthttp's Error and NotModified, which serving a file can call, drop every header.
	if len(x.headers) > 0 && x.fast.Response.Header.Peek(x.headers[0].name) == nil {
		for _, h := range x.headers {
			x.write(h.name, h.values)
		}
	}
	return err
}

func (x *exchange[C]) Respond(status int, body []byte) error {
	x.fast.SetStatusCode(status)
	x.fast.SetBody(body) // a copy: Fiber's Send would let later middleware write into body
	return nil
}
