// This program limits a Gin router by IP, by route and by user.
// It counts in the process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/gin
//	curl -i -H 'Authorization: Bearer demo' localhost:8080/api/me
package main

import (
	"log"
	"net/http"
	"os"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/ginmw"
	"github.com/headgate/headgate/keyfunc"
)

var (
	perIP   = gate.Rule{Name: "ip", Limit: core.TokenBucket(100, time.Minute)}
	login   = gate.Rule{Name: "login", Limit: core.SlidingLog(5, time.Minute), OnFailure: core.FailClosed}
	perUser = gate.Rule{Name: "user", Key: keyfunc.User("userID"), Limit: core.SlidingWindow(20, time.Minute)}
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

	router := gin.Default()
	router.Use(ginmw.New(g, perIP))
	router.POST("/login", ginmw.New(g, login), signIn)
	api := router.Group("/api", auth, ginmw.New(g, perUser))
	api.GET("/me", me)
	log.Fatal(router.Run("localhost:8080"))
}

func signIn(c *gin.Context) { c.Status(http.StatusNoContent) }

func me(c *gin.Context) {
	d, _ := gate.From(c).Rule("user")
	c.String(http.StatusOK, "%d requests left\n", d.Remaining)
}

// auth stands in for your own.
func auth(c *gin.Context) {
	if c.GetHeader("Authorization") != "Bearer demo" {
		c.AbortWithStatus(http.StatusUnauthorized)
		return
	}
	c.Set("userID", "alice")
}
