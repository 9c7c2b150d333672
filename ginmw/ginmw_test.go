package ginmw_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/ginmw"
	"github.com/headgate/headgate/keyfunc"
)

type userKey struct{}

func TestEarlierMiddlewareSeesTheRefusal(t *testing.T) {
	g, _ := adaptertest.Roomy(t)
	var user string
	rule := gate.Rule{Name: "none", Limit: core.FixedWindow(0, time.Hour), Key: func(r keyfunc.Request) string {
		assert.IsType(t, &gin.Context{}, r.Native())
		user = keyfunc.User(userKey{})(r)
		return user
	}}
	var decision core.Decision
	var aborted bool
	gin.SetMode(gin.TestMode)
	router := gin.New()
	router.GET("/", func(c *gin.Context) {
		c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), userKey{}, 7))
		c.Next()
		decision, _ = gate.From(c).Decision()
		aborted = c.IsAborted()
	}, ginmw.New(g, rule))

	router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	assert.True(t, aborted)
	assert.Equal(t, "none", decision.Name)
	assert.Equal(t, "7", user)
}

func TestAUserIsFoundUnderAKeyThatIsNotAString(t *testing.T) {
	gin.SetMode(gin.TestMode)
	c, _ := gin.CreateTestContext(httptest.NewRecorder())
	c.Request = httptest.NewRequest(http.MethodGet, "/", nil)
	setter, ok := any(c).(interface{ Set(key, value any) })
	if !ok {
		t.Skip("Gin takes only strings as keys before 1.11")
	}
	setter.Set(userKey{}, "alice")

	g, _ := adaptertest.Roomy(t)
	var user string
	ginmw.New(g, gate.Rule{Name: "user", Limit: core.FixedWindow(1, time.Hour), Key: func(r keyfunc.Request) string {
		user = keyfunc.User(userKey{})(r)
		return user
	}})(c)
	assert.Equal(t, "alice", user)
}

func TestFromWorksOnCopiesAndDerivedContexts(t *testing.T) {
	gin.SetMode(gin.TestMode)
	c, _ := gin.CreateTestContext(httptest.NewRecorder())
	assert.Nil(t, gate.From(c), "it has no request yet")
	c.Request = httptest.NewRequest(http.MethodGet, "/", nil)
	assert.Nil(t, gate.From(c))

	ginmw.New(adaptertest.Roomy(t))(c)
	result := gate.From(c.Request.Context())
	assert.NotNil(t, result)
	for _, ctx := range []context.Context{c, c.Copy(), context.WithoutCancel(c)} {
		assert.Same(t, result, gate.From(ctx))
	}
}

func BenchmarkMiddleware(b *testing.B) {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.GET("/", ginmw.New(adaptertest.Roomy(b)), func(*gin.Context) {})
	adaptertest.Benchmark(b, router)
}
