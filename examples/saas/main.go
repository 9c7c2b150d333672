// This program is a paid API on Gin. Each plan has a burst limit, and a monthly quota that runs from the customer's
// billing date. It counts in the process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/saas
//	curl -i -H 'X-API-Key: demo-free' localhost:8080/v1/reports
//	curl -H 'X-API-Key: demo-free' localhost:8080/usage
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

type plan struct{ perSecond, perMonth int64 }

var (
	free = plan{perSecond: 5, perMonth: 1000}
	pro  = plan{perSecond: 50, perMonth: 1_000_000}
)

type customer struct {
	id          string
	plan        plan
	billingDate time.Time
}

// customers stands in for your database. Its keys are digests of API keys.
type customers map[string]customer

const customerKey = "customer"

func customerOf(r keyfunc.Request) customer { return r.Value(customerKey).(customer) }

// Counting by customer keeps the usage when an API key is replaced.
func customerID(r keyfunc.Request) string { return customerOf(r).id }

var (
	// This one goes before auth, to slow down the guessing of keys.
	perIP = gate.Rule{Name: "ip", Limit: core.TokenBucket(200, time.Second)}

	burst = gate.Rule{Name: "burst", Key: customerID, LimitFor: func(r keyfunc.Request) (core.Limit, error) {
		return core.TokenBucket(customerOf(r).plan.perSecond, time.Second), nil
	}}
	monthly = gate.Rule{Name: "monthly", Key: customerID, LimitFor: func(r keyfunc.Request) (core.Limit, error) {
		c := customerOf(r)
		return core.Quota(c.plan.perMonth, core.Month).AnchoredAt(c.billingDate), nil
	}}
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

	db := customers{
		keyfunc.Digest("demo-free"): {"cus_1", free, time.Date(2026, time.January, 31, 0, 0, 0, 0, time.UTC)},
		keyfunc.Digest("demo-pro"):  {"cus_2", pro, time.Date(2026, time.June, 12, 0, 0, 0, 0, time.UTC)},
	}
	warn := func(c customer, d core.Decision) { // queue an email here
		log.Printf("%s has used %d of %d requests until %s", c.id, d.Used, d.Limit, d.ResetAt.UTC().Format(time.DateOnly))
	}
	log.Fatal(newRouter(g, db, warn).Run("localhost:8080"))
}

func newRouter(g *gate.Gate, db customers, warn func(customer, core.Decision)) *gin.Engine {
	router := gin.New()
	router.Use(gin.Recovery(), ginmw.New(g, perIP), db.auth)
	router.GET("/usage", ginmw.Usage(g, burst, monthly))

	// In one middleware, a request that the burst limit refuses costs no quota.
	api := router.Group("/v1", ginmw.New(g, burst, monthly), warnAt80Percent(warn))
	api.GET("/reports", func(c *gin.Context) { c.JSON(http.StatusOK, []string{"sales", "churn"}) })
	return router
}

func (db customers) auth(c *gin.Context) {
	found, ok := db[keyfunc.Digest(c.GetHeader("X-API-Key"))]
	if !ok {
		c.AbortWithStatus(http.StatusUnauthorized)
		return
	}
	c.Set(customerKey, found)
}

// warnAt80Percent needs no state of its own: across all servers, just one admitted request takes the count to the
// mark. A decision made while Redis is down is one server's own count, and is left out.
func warnAt80Percent(warn func(customer, core.Decision)) gin.HandlerFunc {
	return func(c *gin.Context) {
		d, ok := gate.From(c).Rule(monthly.Name)
		if mark := d.Limit - d.Limit/5; ok && d.StoreErr == nil && d.Used == mark {
			warn(c.MustGet(customerKey).(customer), d)
		}
	}
}
