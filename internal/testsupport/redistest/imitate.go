package redistest

import (
	"context"
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// The hooks in this file make a real Redis behave like a server that we cannot
// run. Add them to a client before anything uses it.

// around is a hook that sees single commands and pipelines alike.
type around func(cmds []redis.Cmder, send func() error) error

func (around) DialHook(next redis.DialHook) redis.DialHook { return next }

func (a around) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return a([]redis.Cmder{cmd}, func() error { return next(ctx, cmd) })
	}
}

func (a around) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return a(cmds, func() error { return next(ctx, cmds) })
	}
}

// AcceptMaintenanceNotices agrees, in the server's place, when go-redis asks to
// be told of maintenance. Otherwise go-redis would ignore the notices.
func AcceptMaintenanceNotices() redis.Hook {
	return around(func(cmds []redis.Cmder, send func() error) error {
		if len(cmds) == 1 && isCommand(cmds[0], "client", "maint_notifications") {
			return nil
		}
		return send()
	})
}

// ShiftClock adds d to the replies to TIME, but not to what scripts see.
func ShiftClock(d time.Duration) redis.Hook {
	return around(func(cmds []redis.Cmder, send func() error) error {
		err := send()
		for _, cmd := range cmds {
			if cmd.Name() == "time" {
				shiftReply(cmd, d)
			}
		}
		return err
	})
}

func shiftReply(cmd redis.Cmder, d time.Duration) {
	switch cmd := cmd.(type) {
	case *redis.TimeCmd:
		cmd.SetVal(cmd.Val().Add(d))
	case *redis.Cmd:
		if parts, err := cmd.Int64Slice(); err == nil && len(parts) == 2 {
			at := time.Unix(parts[0], parts[1]*1000).Add(d)
			cmd.SetVal([]any{strconv.FormatInt(at.Unix(), 10), strconv.Itoa(at.Nanosecond() / 1000)})
		}
	default:
		cmd.SetErr(fmt.Errorf("redistest: cannot shift the time in a %T", cmd))
	}
}

// PrefixScripts puts Lua in front of every script, where it can hide a library
// behind a local of the same name. The server never sees the script alone.
func PrefixScripts(lua string) redis.Hook {
	p := &prefixer{lua: lua}
	return around(func(cmds []redis.Cmder, send func() error) error {
		for _, cmd := range cmds {
			// The caller may send the same command again, so it gets its arguments back.
			original := slices.Clone(cmd.Args())
			defer copy(cmd.Args(), original)
			p.rewrite(cmd)
		}
		return send()
	})
}

type prefixer struct {
	lua     string
	digests sync.Map // from a script's SHA-1 to that of the prefixed script
}

func (p *prefixer) rewrite(cmd redis.Cmder) {
	args := cmd.Args()
	switch {
	case isCommand(cmd, "eval"), isCommand(cmd, "eval_ro"):
		args[1] = p.prefixed(args[1])
	case isCommand(cmd, "script", "load"):
		args[2] = p.prefixed(args[2])
	case isCommand(cmd, "evalsha"), isCommand(cmd, "evalsha_ro"):
		if digest, ok := p.digests.Load(fmt.Sprintf("%s", args[1])); ok {
			args[1] = digest
		}
	}
}

func (p *prefixer) prefixed(script any) string {
	source := fmt.Sprintf("%s", script)
	whole := p.lua + "\n" + source
	p.digests.Store(digestOf(source), digestOf(whole))
	return whole
}

func digestOf(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }

// isCommand reports whether cmd starts with words.
func isCommand(cmd redis.Cmder, words ...string) bool {
	args := cmd.Args()
	return len(args) >= len(words) && slices.EqualFunc(args[:len(words)], words, func(arg any, word string) bool {
		text, _ := arg.(string)
		return strings.EqualFold(text, word)
	})
}
