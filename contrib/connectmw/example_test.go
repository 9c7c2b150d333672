package connectmw_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/redis/go-redis/v9"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/headgate/headgate/contrib/connectmw"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// A server with a limit for each address. A generated service's constructor takes the same option.
func Example() {
	limiter, err := core.New(core.Config{Redis: redis.NewClient(&redis.Options{Addr: "localhost:6379"})})
	if err != nil {
		log.Fatal(err)
	}
	g, err := gate.New(gate.Config{Limiter: limiter})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	perIP := gate.Rule{Name: "ip", Limit: core.TokenBucket(100, time.Minute)}

	const procedure = "/greet.v1.Greeter/Greet"
	greet := func(_ context.Context, name *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
		return wrapperspb.String("Hello, " + name.GetValue()), nil
	}
	mux := http.NewServeMux()
	mux.Handle(procedure, connect.NewUnaryHandlerSimple(procedure, greet, connect.WithInterceptors(connectmw.New(g, perIP))))
	log.Print(http.ListenAndServe("localhost:8080", mux))
}
