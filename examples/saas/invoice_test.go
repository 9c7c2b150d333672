package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// A shop serves one customer, who is billed on the 12th. It uses no network, so that it runs on synctest's clock,
// which starts on 1 January 2000.
type shop struct {
	router   http.Handler
	warnings []int64 // the count that each one reported
}

func newShop(t *testing.T, p plan) *shop {
	gin.SetMode(gin.TestMode)
	g, err := gate.New(gate.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { g.Limiter().Close() })
	db := customers{keyfunc.Digest("key"): {"cus_1", p, time.Date(1999, time.June, 12, 0, 0, 0, 0, time.UTC)}}
	s := &shop{}
	s.router = newRouter(g, db, func(_ customer, d core.Decision) { s.warnings = append(s.warnings, d.Used) })
	return s
}

func (s *shop) get(path string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("X-API-Key", "key")
	s.router.ServeHTTP(w, r)
	return w
}

func TestAMonthEndsInAnInvoiceWithOverage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, plan{perSecond: 100, perMonth: 10, maxOverage: 5, monthlyCents: 900})
		for range 5 {
			assert.Equal(t, http.StatusOK, s.get("/v1/export").Code)
		}
		assert.Equal(t, http.StatusTooManyRequests, s.get("/v1/reports").Code)
		assert.Contains(t, s.get("/usage").Body.String(), `"overage":5`)

		time.Sleep(11 * 24 * time.Hour)
		const january = `{"start": "1999-12-12T00:00:00Z", "end": "2000-01-12T00:00:00Z", "used": 15, "overage": 5, "cents": 905}`
		assert.JSONEq(t, january, s.get("/invoice").Body.String())
		assert.Equal(t, http.StatusOK, s.get("/v1/reports").Code)
		assert.JSONEq(t, january, s.get("/invoice").Body.String(), "the new month's usage is not on it")

		time.Sleep(31 * 24 * time.Hour)
		const february = `{"start": "2000-01-12T00:00:00Z", "end": "2000-02-12T00:00:00Z", "used": 1, "overage": 0, "cents": 900}`
		assert.JSONEq(t, february, s.get("/invoice").Body.String())
	})
}

func TestAnInvoiceStopsAtTheAgreedOverage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, err := core.New(core.Config{})
		require.NoError(t, err)
		c := customer{"cus_1", plan{perMonth: 10, maxOverage: 5, monthlyCents: 900}, time.Now()}
		check := monthly.Check(c.id)
		check.Limit = c.quota()
		require.NoError(t, limiter.Adjust(t.Context(), 40, check))

		time.Sleep(31 * 24 * time.Hour)
		bill, err := lastInvoice(t.Context(), limiter, c)
		require.NoError(t, err)
		assert.Equal(t, []int64{40, 5, 905}, []int64{bill.Used, bill.Overage, bill.Cents})
	})
}

func TestTheWarningFiresOnceAtAnyCost(t *testing.T) {
	// The mark is 16. After 0, 1 or 2 reports, exports reach it at 18, 16 or 17.
	for reports, warnedAt := range []int64{18, 16, 17} {
		synctest.Test(t, func(t *testing.T) {
			s := newShop(t, plan{perSecond: 100, perMonth: 20, maxOverage: 10})
			for range reports {
				s.get("/v1/reports")
			}
			for range 12 {
				s.get("/v1/export")
			}
			assert.Equal(t, []int64{warnedAt}, s.warnings)
		})
	}
}
