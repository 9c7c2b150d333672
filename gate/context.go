package gate

import (
	"context"
	"net/http"
	"reflect"
)

// ResultKey is for the adapter of a framework whose own context hides the request's. If the adapter stores the
// *[Result] there under this key, [From] finds it.
type ResultKey struct{}

// From returns the Result of the request that ctx belongs to, or nil if no rule has applied to it.
// Pass the request's context: in Gin and Fiber v3 c itself will do, and in Fiber v2 it is c.UserContext().
func From(ctx context.Context) *Result {
	if ctx == nil {
		return nil
	}
	if result := resultIn(ctx); result != nil {
		return result
	}
	if result, ok := ctx.Value(ResultKey{}).(*Result); ok {
		return result
	}
	if r := ginRequest(ctx); r != nil {
		return resultIn(r.Context())
	}
	return nil
}

// ginRequest returns the request of a *gin.Context, or nil. Storing the Result in one would cost every request a map,
// and naming its type would link Gin into every program.
func ginRequest(ctx context.Context) *http.Request {
	const ginContextKey = "_gin-gonic/gin/contextkey"
	c := reflect.Indirect(reflect.ValueOf(ctx.Value(ginContextKey)))
	if c.Kind() != reflect.Struct {
		return nil
	}
	r, _ := reflect.TypeAssert[*http.Request](c.FieldByName("Request"))
	return r
}

// contextKey holds the Result in a request's own context. Only middlewares that share that context are stacked.
type contextKey struct{}

func resultIn(ctx context.Context) *Result {
	result, _ := ctx.Value(contextKey{}).(*Result)
	return result
}

// A resultContext is context.WithValue and its value in one allocation.
type resultContext struct {
	context.Context
	result Result
}

func newResultContext(parent context.Context, id RequestID) *resultContext {
	c := &resultContext{Context: parent}
	c.result.outer = resultIn(parent)
	c.result.id = id
	c.result.uses = c.result.firstUse[:0]
	return c
}

func (c *resultContext) Value(key any) any {
	if key == (contextKey{}) {
		return &c.result
	}
	return c.Context.Value(key)
}
