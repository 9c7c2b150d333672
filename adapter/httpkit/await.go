package httpkit

import (
	"context"
	"time"
)

// errorHandlerGrace is needed because a timeout middleware ends the context before the error handler runs.
const errorHandlerGrace = time.Second

// AwaitStatus is for a response whose status an error handler has yet to choose. The function that it returns
// passes that status to done. In case the error handler writes nothing, done also gets 0 soon after ctx ends.
func AwaitStatus(ctx context.Context, done func(status int)) (chosen func(status int)) {
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(errorHandlerGrace, func() { done(0) }) })
	return func(status int) {
		stop()
		done(status)
	}
}
