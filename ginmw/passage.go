package ginmw

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/headgate/headgate/adapter/httpkit"
	"github.com/headgate/headgate/gate"
)

// A passage is an admitted request's way through one middleware, in one allocation. It is also the request's
// context, because HandleContext drops every wrapped writer, and the second route has to find the exchanges again.
type passage struct {
	context.Context
	id       gate.RequestID
	outer    *passage // of the same request, or nil
	exchange httpkit.Exchange
	writer   writer
}

type passageKey struct{}

// lastPassage returns the innermost passage of the request with this id, or nil.
func lastPassage(c *gin.Context, id gate.RequestID) *passage {
	if p, ok := c.Request.Context().Value(passageKey{}).(*passage); ok && p.id == id {
		return p
	}
	return nil
}

func (p *passage) Value(key any) any {
	if key == (passageKey{}) {
		return p
	}
	return p.Context.Value(key)
}

// sending tells p's exchange, and those outside it, that the headers are about to go out.
func (p *passage) sending(status int) {
	for ; p != nil; p = p.outer {
		p.exchange.Sending(status)
	}
}
