package ginmw

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/headgate/headgate/keyfunc"
)

// source is a keyfunc.Source over Gin. It embeds no HTTPSource, since only a lone pointer fits into an interface
// without an allocation.
type source struct{ c *gin.Context }

func (s source) http() keyfunc.HTTPSource { return keyfunc.HTTPSource{Request: s.c.Request} }

func (s source) Context() context.Context    { return s.http().Context() }
func (s source) Method() string              { return s.http().Method() }
func (s source) Path() string                { return s.http().Path() }
func (s source) Peer() string                { return s.http().Peer() }
func (s source) Header(name string) []string { return s.http().Header(name) }
func (s source) Query(name string) string    { return s.http().Query(name) }
func (s source) Cookie(name string) string   { return s.http().Cookie(name) }
func (s source) Keep(key string) string      { return s.http().Keep(key) }
func (s source) Param(name string) string    { return s.c.Param(name) }
func (s source) Native() any                 { return s.c }

func (s source) Value(key any) any {
	if value, ok := s.get(key); ok {
		return value
	}
	return s.http().Value(key)
}

// get is c.Get on every version of Gin. Its key is a string in 1.10, and of any type since 1.11.
func (s source) get(key any) (any, bool) {
	if name, ok := key.(string); ok {
		return s.c.Get(name)
	}
	if c, ok := any(s.c).(interface{ Get(key any) (any, bool) }); ok {
		return c.Get(key)
	}
	return nil, false
}
