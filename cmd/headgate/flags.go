package main

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/headgate/headgate/core"
)

// options are the flags of every command, and the arguments.
type options struct {
	args       []string
	json, help bool

	redis, prefix            string
	rules, rule, limit, plan string

	apiKey bool
	key    string

	rows     int
	watch    bool
	interval time.Duration

	duration time.Duration
	by       int64

	csv         bool
	from, until time.Time
}

// command is a subcommand. The zero command stands for the program.
type command struct {
	name, synopsis, summary, about, examples string
	flags                                    []string
	run                                      func(context.Context, *session) error
}

// takes reports whether the command has a flag. Those that take --key are about a caller.
func (c command) takes(flag string) bool { return slices.Contains(c.flags, flag) }

// callers returns how many callers are named, in any of the three ways.
func (o *options) callers() int {
	n := len(o.args)
	if o.apiKey {
		n++
	}
	if o.key != "" {
		n++
	}
	return n
}

// define returns all flags. In a usage text, the word in backquotes names the value.
func (o *options) define() *pflag.FlagSet {
	set := pflag.NewFlagSet("headgate", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.BoolVarP(&o.help, "help", "h", false, "")
	set.BoolVar(&o.json, "json", false, "write JSON")
	set.StringVar(&o.redis, "redis", "", "the `URL` of Redis (default: $REDIS_URL)")
	set.StringVar(&o.prefix, "prefix", "hg:", "the `TEXT` of the service's Config.Prefix (default: hg:)")
	set.StringVar(&o.rules, "rules", "", "take the limits from this rules `FILE`")
	set.StringVar(&o.rule, "rule", "", "only the rule of this `NAME`")
	set.StringVar(&o.limit, "limit", "", "the `LIMIT` of --rule, if it is in code, such as '5/15m sliding log'")
	set.StringVar(&o.plan, "plan", "", "judge by the limits of this `PLAN` in the rules file")
	set.BoolVar(&o.apiKey, "api-key", false, "read the caller's API key from standard input")
	set.StringVar(&o.key, "key", "", "name the caller by exactly this `KEY`, as top prints it")
	set.IntVarP(&o.rows, "n", "n", 10, "list `N` of the heaviest callers per rule, and N throttled ones (default: 10)")
	set.BoolVar(&o.watch, "watch", false, "scan again and again, until Ctrl-C")
	set.DurationVar(&o.interval, "interval", 2*time.Second, "the `PAUSE` between scans under --watch (default: 2s)")
	o.duration = time.Hour
	set.Var(setter(o.setDuration), "for", "block for this `DURATION`, such as 90s, 24h or 7d (default: 1h)")
	set.Var(setter(o.setBy), "by", "add this `AMOUNT` to what is used; a negative one is a credit")
	set.BoolVar(&o.csv, "csv", false, "write CSV, for a spreadsheet")
	o.until = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)
	set.Var(timeSetter(&o.from), "from", "only periods that ended at or after this `TIME`: a date in UTC, or RFC 3339")
	set.Var(timeSetter(&o.until), "until", "only periods that ended before this `TIME`")
	return set
}

// setter makes a function a flag's value. Newer versions of pflag have the like, but requiring one would upgrade users' services.
type setter func(text string) error

func (f setter) Set(text string) error { return f(text) }
func (setter) String() string          { return "" }
func (setter) Type() string            { return "value" }

func timeSetter(t *time.Time) setter {
	return func(text string) (err error) {
		for _, layout := range []string{time.DateOnly, time.RFC3339Nano} {
			if *t, err = time.Parse(layout, strings.TrimSpace(text)); err == nil {
				return nil
			}
		}
		return usage("it must be a date such as 2027-01-31, or a time such as 2027-01-31T12:00:00Z")
	}
}

// setBy reads a decimal number, where pflag's own integers would take 010 for 8.
func (o *options) setBy(text string) (err error) {
	o.by, err = strconv.ParseInt(text, 10, 64)
	if err != nil || o.by == 0 || o.by < -core.MaxCount || o.by > core.MaxCount {
		return usage("it must be a whole number from -10^15 to 10^15, and not 0")
	}
	return nil
}

// setDuration reads a length of time as a limit's period is read, which unlike Go's own syntax has days and weeks.
func (o *options) setDuration(text string) error {
	limit, _ := core.ParseLimit("1 per " + text + " fixed window")
	_, o.duration = limit.Rate()
	hasOptions := limit != core.FixedWindow(1, o.duration)
	if hasOptions || o.duration < time.Second {
		return usage("--for must be from 1s to 1830d, as in 90s, 24h or 7d")
	}
	return nil
}

var (
	plainWord = regexp.MustCompile(`^[a-z]{1,12}$`)
	// negativeNumber matches what pflag says of one that follows no flag.
	negativeNumber = regexp.MustCompile(`^unknown shorthand flag: '\d'`)
	// wrongDashes matches the errors in which pflag quotes a whole argument, with its value.
	wrongDashes = regexp.MustCompile(`^(unknown shorthand flag|bad flag syntax)`)
	redisURL    = regexp.MustCompile(`(?i)^(rediss?|unix)://`)
)

// parse reads a command line, whose flags may stand anywhere before a "--". Its errors quote no argument that may be a secret.
func parse(args []string) (cmd command, opts *options, err error) {
	opts = &options{}
	set := opts.define()
	err = set.Parse(args)
	words := set.Args()
	if len(words) > 0 && words[0] == "help" {
		opts.help = true
		words = words[1:]
	}
	if len(words) > 0 {
		if at := slices.IndexFunc(commands, func(c command) bool { return c.name == words[0] }); at >= 0 {
			cmd, opts.args = commands[at], words[1:]
		}
	}
	const choice = "check, top, status, reset, block, unblock, adjust, usage or doctor"
	switch {
	case opts.help:
		return cmd, opts, pflag.ErrHelp
	case err != nil && strings.Contains(err.Error(), `for "--api-key"`):
		return cmd, opts, usage(secretAsArgument)
	case err != nil && negativeNumber.MatchString(err.Error()):
		return cmd, opts, usage("an amount goes after --by, as in --by -100, and a caller that starts with a dash after --")
	case err != nil && wrongDashes.MatchString(err.Error()):
		return cmd, opts, usage("a long flag starts with two dashes, as in --json, and a caller that starts with a dash goes after --")
	case err != nil:
		return cmd, opts, exitError{exitUsage, err}
	case slices.ContainsFunc(words, redisURL.MatchString):
		return cmd, opts, usage("a Redis URL goes after --redis, or in REDIS_URL")
	case cmd.run == nil && len(words) > 0 && plainWord.MatchString(words[0]):
		return cmd, opts, usage("there is no command " + words[0] + ": use " + choice)
	case cmd.run == nil:
		return cmd, opts, usage("name a command: " + choice)
	}
	return cmd, opts, cmd.validate(set, opts)
}

// validate finds what is wrong with a command's flags and arguments. A flag that it does not take has a default that passes.
func (c command) validate(set *pflag.FlagSet, o *options) (err error) {
	set.Visit(func(f *pflag.Flag) {
		if !c.takes(f.Name) {
			err = usage(c.name + " takes no " + dashed(f.Name))
		} else if f.Value.Type() == "string" && f.Value.String() == "" {
			err = usage(dashed(f.Name) + " is empty") // an unset shell variable must not widen a reset, or pick another Redis
		}
	})
	switch {
	case err != nil:
		return err
	case c.synopsis == "" && len(o.args) > 0:
		return usage(c.name + " takes no arguments, only flags")
	case o.apiKey && o.callers() > 1:
		return usage(secretAsArgument)
	case c.takes("key") && (o.callers() > 1 || slices.Contains(o.args, "") || (o.callers() == 0 && c.name != "usage")):
		return usage("name one caller: a user ID, an IP address, --api-key or --key")
	case c.name == "adjust" && o.rule == "":
		return usage("adjust needs --rule")
	case c.name == "adjust" && o.by == 0:
		return usage("adjust needs --by")
	case o.limit != "" && o.rules != "":
		return usage("pass --rules or --limit, not both")
	case o.limit != "" && o.rule == "":
		return usage("--limit needs --rule, the name of its rule")
	case o.plan != "" && o.rules == "":
		return usage("--plan needs --rules")
	case o.rows < 1 || o.rows > maxRows:
		return usage("-n must be from 1 to " + grouped(maxRows))
	case o.interval < 100*time.Millisecond:
		return usage("--interval must be at least 100ms")
	case o.csv && o.json:
		return usage("pass --csv or --json, not both")
	case !o.from.Before(o.until):
		return usage("--from must be before --until")
	}
	return nil
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}
