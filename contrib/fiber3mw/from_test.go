package fiber3mw_test

import (
	"context"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/adapter/adaptertest/fasttest"
	"github.com/headgate/headgate/contrib/fiber3mw"
	"github.com/headgate/headgate/gate"
)

func TestFromWorksOnDerivedContextsAndInEarlierMiddleware(t *testing.T) {
	var derived, earlier *gate.Result
	app := fiber.New()
	app.Use(func(c fiber.Ctx) error {
		err := c.Next()
		earlier = gate.From(c)
		return err
	})
	app.Get("/", fiber3mw.New(adaptertest.Roomy(t)), func(c fiber.Ctx) error {
		derived = gate.From(context.WithoutCancel(c))
		return nil
	})

	app.Handler()(fasttest.NewRequest())
	assert.NotNil(t, derived)
	assert.Same(t, derived, earlier)
}
