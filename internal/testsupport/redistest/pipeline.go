package redistest

import (
	"github.com/redis/go-redis/v9"
)

// AroundPipeline is a go-redis hook that runs in place of each pipeline, and calls send to have Redis answer it.
// Single commands pass by.
type AroundPipeline func(cmds []redis.Cmder, send func() error) error

// DialHook changes nothing.
func (AroundPipeline) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook changes nothing.
func (AroundPipeline) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

// ProcessPipelineHook calls a.
func (a AroundPipeline) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return around(a).ProcessPipelineHook(next)
}

// AfterPipeline runs f once Redis has answered a pipeline, before the limiter sees the replies.
func AfterPipeline(f func()) redis.Hook {
	return AroundPipeline(func(_ []redis.Cmder, send func() error) error {
		defer f()
		return send()
	})
}
