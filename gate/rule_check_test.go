package gate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func TestCheckKeepsASecretFromTheStore(t *testing.T) {
	apiKey := keyfunc.APIKey("X-API-Key")
	rule := gate.Rule{Name: "r", Limit: core.InFlight(1), Key: func(r keyfunc.Request) string { return apiKey(r) }}
	assert.Equal(t, keyfunc.Digest("s3cret"), rule.Check("s3cret").Key)

	rule.Key = keyfunc.Join(apiKey, keyfunc.IP())
	assert.Equal(t, core.Check{Name: "r"}, rule.Check("s3cret"), "a part is missing")
}
