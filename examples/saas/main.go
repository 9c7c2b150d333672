// This program is a paid API on Gin. Each plan has a burst limit, and a monthly quota that runs from the customer's
// billing date. The pro plan may go over its quota, and pays for that on the month's invoice. It counts in the
// process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/saas
//	curl -i -H 'X-API-Key: demo-free' localhost:8080/v1/reports
//	curl -H 'X-API-Key: demo-free' localhost:8080/usage
//	curl -H 'X-API-Key: demo-pro' localhost:8080/invoice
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

type plan struct {
	perSecond, perMonth int64
	maxOverage          int64 // how much more than perMonth is served, and billed
	monthlyCents        int64
}

const centsPerOverageUnit = 1

var (
	free = plan{perSecond: 5, perMonth: 1000}
	pro  = plan{perSecond: 50, perMonth: 1_000_000, maxOverage: 200_000, monthlyCents: 4900}
)

type customer struct {
	id          string
	plan        plan
	billingDate time.Time
}

func (c customer) quota() core.Limit {
	return core.Quota(c.plan.perMonth, core.Month).WithOverage(c.plan.maxOverage).AnchoredAt(c.billingDate)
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
		return customerOf(r).quota(), nil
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
		log.Printf("%s has used %d of %d units until %s", c.id, d.Used, d.Limit, d.ResetAt.UTC().Format(time.DateOnly))
	}
	log.Fatal(newRouter(g, db, warn).Run("localhost:8080"))
}

// What each route takes from the monthly quota.
const (
	reportCost = 1
	exportCost = 3
)

func newRouter(g *gate.Gate, db customers, warn func(customer, core.Decision)) *gin.Engine {
	router := gin.New()
	router.Use(gin.Recovery(), ginmw.New(g, perIP), db.auth)
	router.GET("/usage", ginmw.Usage(g, burst, monthly))
	router.GET("/invoice", showInvoice(g.Limiter()))

	router.GET("/v1/reports", charge(g, reportCost), warnAt80Percent(reportCost, warn), func(c *gin.Context) {
		c.JSON(http.StatusOK, []string{"sales", "churn"})
	})
	router.GET("/v1/export", charge(g, exportCost), warnAt80Percent(exportCost, warn), func(c *gin.Context) {
		c.String(http.StatusOK, "sales,churn\n120,3\n")
	})
	return router
}

// charge takes cost from the monthly quota.
func charge(g *gate.Gate, cost int64) gin.HandlerFunc {
	priced := monthly
	priced.Cost = func(keyfunc.Request) int64 { return cost }
	// In one middleware, a request that the burst limit refuses costs no quota.
	return ginmw.New(g, burst, priced)
}

func (db customers) auth(c *gin.Context) {
	found, ok := db[keyfunc.Digest(c.GetHeader("X-API-Key"))]
	if !ok {
		c.AbortWithStatus(http.StatusUnauthorized)
		return
	}
	c.Set(customerKey, found)
}

// warnAt80Percent needs no state of its own: across all servers, just one admitted request takes the count from
// below the mark to it or past it. A decision made while Redis is down is one server's own count, and is left out.
func warnAt80Percent(cost int64, warn func(customer, core.Decision)) gin.HandlerFunc {
	return func(c *gin.Context) {
		d, ok := gate.From(c).Rule(monthly.Name)
		if !ok || d.StoreErr != nil {
			return
		}
		mark := d.Limit - d.Limit/5
		if d.Used-cost < mark && mark <= d.Used {
			warn(c.MustGet(customerKey).(customer), d)
		}
	}
}
