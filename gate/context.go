package gate

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

// From returns the Result of the request that ctx belongs to, or nil if no rule has applied to it.
// Pass the request's context: in Gin and Fiber v3 c itself will do, and in Fiber v2 it is c.UserContext().
func From(ctx context.Context) *Result {
	if ctx == nil {
		return nil
	}
	if result := resultIn(ctx); result != nil {
		return result
	}
	keys, _ := contextKeys.list.Load().([]any)
	for _, key := range keys {
		switch held := ctx.Value(key).(type) {
		case context.Context:
			return resultIn(held)
		case *http.Request:
			if held != nil {
				return resultIn(held.Context())
			}
		}
	}
	return nil
}

// RegisterContextKey is for the adapter of a framework whose own context hides the request's, as Gin's does.
// It tells [From] that such a context holds the request's context, or the *http.Request, under key.
// The key must be comparable. Registering it again has no effect.
func RegisterContextKey(key any) {
	contextKeys.mu.Lock()
	defer contextKeys.mu.Unlock()
	if keys, _ := contextKeys.list.Load().([]any); !slices.Contains(keys, key) {
		contextKeys.list.Store(append(slices.Clip(keys), key))
	}
}

// contextKeys is global because From is given nothing but a context.
var contextKeys struct {
	mu   sync.Mutex   // held to replace list
	list atomic.Value // a []any, which is never changed in place
}

type resultKey struct{}

func resultIn(ctx context.Context) *Result {
	result, _ := ctx.Value(resultKey{}).(*Result)
	return result
}

// A resultContext is context.WithValue and its value in one allocation.
type resultContext struct {
	context.Context
	result Result
}

func newResultContext(parent context.Context, guard *Guard, id RequestID) *resultContext {
	c := &resultContext{Context: parent}
	c.result.guard, c.result.outer = guard, resultIn(parent)
	c.result.id = id
	c.result.uses = c.result.firstUse[:0]
	if n := len(guard.rules); n > 1 {
		c.result.uses = make([]use, 0, n)
	}
	return c
}

func (c *resultContext) Value(key any) any {
	if key == (resultKey{}) {
		return &c.result
	}
	return c.Context.Value(key)
}
