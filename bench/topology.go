package main

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/internal/redistest"
)

// A topology starts the servers that all contenders of a scenario share.
type topology func(*scope) backend

type backend struct {
	masters []*redistest.Server
	// connect returns a new client on default options, closed with the scope.
	connect func(*scope) redis.UniversalClient
}

func inProcess(*scope) backend {
	return backend{connect: func(*scope) redis.UniversalClient { return nil }}
}

func standalone(sc *scope) backend {
	server := redistest.Start(sc)
	return backend{
		masters: []*redistest.Server{server},
		connect: func(sc *scope) redis.UniversalClient {
			client := redis.NewClient(&redis.Options{Addr: server.Addr})
			sc.closeLater(client)
			return client
		},
	}
}

// flush is synchronous, so that the next run does not pay for freeing the keys.
func (b backend) flush() error {
	var errs []error
	for _, server := range b.masters {
		client := redis.NewClient(&redis.Options{Addr: server.Addr})
		errs = append(errs, client.Do(context.Background(), "flushall", "sync").Err(), client.Close())
	}
	return errors.Join(errs...)
}

func (b backend) cpu() time.Duration {
	var total time.Duration
	for _, server := range b.masters {
		total += server.CPU()
	}
	return total
}
