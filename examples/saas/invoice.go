package main

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/headgate/headgate/core"
)

type invoice struct {
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Used    int64     `json:"used"`
	Overage int64     `json:"overage"`
	Cents   int64     `json:"cents"`
}

// lastInvoice bills the month that ended last. A real service would run it some minutes after the billing date, when
// late usage has arrived, and store the result: the limiter keeps only one past period, and knows no past plans.
func lastInvoice(ctx context.Context, limiter *core.Limiter, c customer) (invoice, error) {
	check := monthly.Check(c.id)
	check.Limit = c.quota()
	_, previous, err := limiter.Usage(ctx, check)
	if err != nil {
		return invoice{}, err
	}
	// An outage can let more through than the customer agreed to pay for.
	overage := min(max(previous.Used-c.plan.perMonth, 0), c.plan.maxOverage)
	return invoice{
		Start: previous.Start, End: previous.End, Used: previous.Used, Overage: overage,
		Cents: c.plan.monthlyCents + overage*centsPerOverageUnit,
	}, nil
}

func showInvoice(limiter *core.Limiter) gin.HandlerFunc {
	return func(c *gin.Context) {
		bill, err := lastInvoice(c.Request.Context(), limiter, c.MustGet(customerKey).(customer))
		if err != nil {
			log.Print(err)
			c.Status(http.StatusServiceUnavailable)
			return
		}
		c.JSON(http.StatusOK, bill)
	}
}
