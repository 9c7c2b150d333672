// Command olddriver lets a test make calls with an earlier release, against which it is built.
// Its argument is the address of Redis. It reads calls from its input and writes
// an answer to each, both as JSON, until the input ends.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
)

// call has the fields of the test's oldCall.
type call struct {
	Verb             string // peek, reserve, settle or release
	Name, Key, Limit string
	Cost             int64
}

// answer has the fields of the test's sharedAnswer.
type answer struct {
	Allowed, LockedOut bool
	Used               int64
}

type driver struct {
	limiter *core.Limiter
	// last is the reservation that settle and release act on.
	last *core.Reservation
}

func main() {
	client := redis.NewClient(&redis.Options{Addr: os.Args[1]})
	limiter, err := core.New(core.Config{Redis: client, Timeout: 10 * time.Second})
	must(err)
	defer limiter.Close()

	d := driver{limiter: limiter}
	in := json.NewDecoder(os.Stdin)
	out := json.NewEncoder(os.Stdout)
	for {
		var c call
		err := in.Decode(&c)
		if errors.Is(err, io.EOF) {
			return
		}
		must(err)
		decision := d.do(c)
		must(decision.StoreErr)
		must(out.Encode(answer{decision.Allowed, decision.LockedOut, decision.Used}))
	}
}

func (d *driver) do(c call) core.Decision {
	ctx := context.Background()
	switch c.Verb {
	case "peek":
		decision, err := d.limiter.Peek(ctx, c.check())
		must(err)
		return decision
	case "reserve":
		reservation, err := d.limiter.Reserve(ctx, c.check())
		must(err)
		d.last = reservation
	case "settle":
		must(d.last.Settle(ctx, c.Cost))
	case "release":
		d.last.Release()
	default:
		log.Fatalf("unknown verb %q", c.Verb)
	}
	return d.last.Decision
}

func (c call) check() core.Check {
	limit, err := core.ParseLimit(c.Limit)
	must(err)
	return core.Check{Name: c.Name, Key: c.Key, Limit: limit, Cost: c.Cost}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
