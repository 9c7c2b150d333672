package redistest

// docs/servers.md gives users everything below the imports, and a test keeps the two the same.

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// newNutcrackerClient returns a client that sends neither HELLO nor CLIENT SETINFO.
func newNutcrackerClient(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, DisableIdentity: true})
	client.AddHook(noHello{})
	return client
}

// noHello answers HELLO as an old server would. No option turns that command off.
type noHello struct{}

func (noHello) DialHook(next redis.DialHook) redis.DialHook { return next }

func (noHello) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (noHello) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "hello" {
			return next(ctx, cmd)
		}
		cmd.SetErr(unknownCommandError{})
		return cmd.Err()
	}
}

// unknownCommandError is a redis.Error, so go-redis carries on without HELLO.
type unknownCommandError struct{}

func (unknownCommandError) Error() string { return "ERR unknown command" }
func (unknownCommandError) RedisError()   {}
