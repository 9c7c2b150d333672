// Package adaptertest is the conformance suite that every adapter must pass. It imports no framework: a [Harness]
// builds a small [App] in one, and [Run] sends it requests over loopback. On net/http, use [RunHTTP].
//
// Run starts Redis servers of its own. It fails unless redis-server or valkey-server is on PATH, or
// HEADGATE_TEST_SERVER names a server program. Its subtest "memory" needs none.
package adaptertest

import (
	"context"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// Names that the suite and a [Harness] agree on.
const (
	UserHeader = "X-User"
	UserKey    = "user"
	CORSHeader = "Access-Control-Allow-Origin"
)

// App is what a [Harness] builds in its framework. Every route takes every method, and ends in Handler:
//
//	/open            logger, recover, CORS, Router
//	/api/list        logger, recover, CORS, Router, auth, Group
//	/api/items/{id}  logger, recover, CORS, Router, auth, Group, Route
//	/api/usage       logger, recover, CORS, Router, auth, Group, and in place of Handler the adapter's Usage
//
// The logger and the recover step are the framework's own, and the logger writes to Log. The CORS step sets
// CORSHeader to "*". The auth step stores the value of UserHeader under UserKey, in the framework's usual place.
type App struct {
	Gate                        *gate.Gate
	Router, Group, Route, Usage []gate.Rule
	Log                         io.Writer
	// Handler takes the context that users pass to gate.From, and the query parameter "do". It may panic.
	Handler func(ctx context.Context, do string) Action
	// MapError, if set, is called by the app's own error handler, once each time that runs. It returns the status
	// to answer with, or 0 to leave the error to the framework's default.
	MapError func(error) int
}

// Harness serves app on listener until the test ends.
type Harness func(t *testing.T, app App, listener net.Listener)

type behaviour struct {
	name string
	test func(*scene)
}

// Run tests an adapter, in three subtests: "memory", "redis" and "redis down".
func Run(t *testing.T, harness Harness) {
	run(t, func(s *scene, app App, listener net.Listener) { harness(s.T, app, listener) }, nil)
}

func run(t *testing.T, start func(*scene, App, net.Listener), extra []behaviour) {
	each := func(t *testing.T, client redis.UniversalClient, behaviours []behaviour) {
		for _, b := range behaviours {
			t.Run(b.name, func(t *testing.T) { b.test(&scene{T: t, start: start, redis: client}) })
		}
	}
	table := slices.Concat(ruleBehaviours, callerBehaviours, answerBehaviours,
		quotaBehaviours, countIfBehaviours, lockoutBehaviours, inFlightBehaviours, costBehaviours, waitBehaviours,
		usageBehaviours, rerouteBehaviours, relayBehaviours, uploadBehaviours, extra)
	t.Run("memory", func(t *testing.T) { each(t, nil, table) })
	t.Run("redis", func(t *testing.T) { each(t, redistest.Start(redistest.NeverSkip(t)).Client(), table) })
	t.Run("redis down", func(t *testing.T) {
		server := redistest.Start(redistest.NeverSkip(t))
		client := server.Client()
		server.Pause() // it keeps its port, which a killed server would free for a neighbouring test
		each(t, client, outageBehaviours)
	})
}
