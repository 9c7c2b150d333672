//go:build soak

package core_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// Each round is judged by itself. To repeat one, pass its seed as -seed.
func TestSoakQuotasStayExact(t *testing.T) {
	logging.Disable()
	sideBySide(t, billingSites, func(t *testing.T, start func(*testing.T) site) {
		end := time.Now().Add(*soakTime)
		for seed := *soakSeed; time.Now().Before(end); seed++ {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runBillingRound(t, start(t), seed) })
		}
	})
}
