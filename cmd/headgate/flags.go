package main

import (
	"context"
	"io"
	"regexp"
	"slices"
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
	by       amount

	csv         bool
	from, until time.Time
}

// command is a subcommand. The zero command stands for the program.
type command struct {
	name, synopsis, summary, about, examples string
	flags, required                          []string
	run                                      func(context.Context, console, *options) error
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
	set.DurationVar(&o.duration, "for", time.Hour, "block for this `DURATION`, such as 90s or 24h (default: 1h)")
	set.Var(&o.by, "by", "add this `AMOUNT` to what is used; a negative one is a credit")
	set.BoolVar(&o.csv, "csv", false, "write CSV, for a spreadsheet")
	layouts := []string{time.DateOnly, time.RFC3339Nano}
	set.TimeVar(&o.from, "from", time.Time{}, layouts, "only periods that ended at or after this `TIME`: a date in UTC, or RFC 3339")
	set.TimeVar(&o.until, "until", time.Time{}, layouts, "only periods that ended before this `TIME`")
	return set
}

var (
	plainWord = regexp.MustCompile(`^[a-z]{1,12}$`)
	// negativeNumber matches what pflag says of one that follows no flag.
	negativeNumber = regexp.MustCompile(`^unknown shorthand flag: '\d'`)
	redisURL       = regexp.MustCompile(`(?i)^(rediss?|unix)://`)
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

// validate finds what is wrong with the flags of a command before it connects.
func (c command) validate(set *pflag.FlagSet, opts *options) (err error) {
	for _, name := range c.required {
		if !set.Changed(name) {
			err = usage(c.name + " needs " + dashed(name))
		}
	}
	if opts.duration < time.Second || opts.duration > core.MaxPeriod {
		err = usage("--for must be from 1s to 5 years")
	}
	set.Visit(func(f *pflag.Flag) {
		switch {
		case !slices.Contains(c.flags, f.Name):
			err = usage(c.name + " takes no " + dashed(f.Name))
		case f.Value.String() == "": // an unset shell variable must not widen a reset, or pick another Redis
			err = usage(dashed(f.Name) + " is empty")
		}
	})
	return err
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}
