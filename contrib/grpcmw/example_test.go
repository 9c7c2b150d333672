package grpcmw_test

import (
	"log"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/headgate/headgate/contrib/grpcmw"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// A server with one limit on each address's calls and streams, and another on the streams that it has open.
func Example() {
	limiter, err := core.New(core.Config{Redis: redis.NewClient(&redis.Options{Addr: "localhost:6379"})})
	if err != nil {
		log.Fatal(err)
	}
	g, err := gate.New(gate.Config{Limiter: limiter})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "localhost:8080")
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	perIP := gate.Rule{Name: "ip", Limit: core.TokenBucket(100, time.Minute)}
	streams := gate.Rule{Name: "streams", Limit: core.InFlight(4)}

	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpcmw.Unary(g, perIP)),
		grpc.ChainStreamInterceptor(grpcmw.Stream(g, perIP, streams)),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	log.Print(server.Serve(listener))
}
