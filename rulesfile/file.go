package rulesfile

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// Config holds what only the program knows. The zero Config serves a file that has no plans and no "key: func".
// Keys, Plan and BillingDate are called on the request's goroutine, for many requests at once.
type Config struct {
	// Keys holds the key functions that the file may name, as in "key: func tenant".
	Keys map[string]keyfunc.Func

	// Plan names the request's plan. "" and a plan that a rule does not list get the rule's limit.
	// An error is logged and answered with a 500.
	Plan func(keyfunc.Request) (string, error)

	// BillingDate anchors a known caller's quotas, except under the keys ip and global, and where the file gives
	// an anchor. The zero time leaves them on the calendar. An error is logged and answered with a 500.
	BillingDate func(keyfunc.Request) (time.Time, error)

	// Interval is the time between reads. A change goes live once two reads in a row agree. Default: a second.
	Interval time.Duration

	// OnReload gets nil when a version goes live or the running one is back in the file, and each distinct
	// failure once. Calls come one at a time, and must not call [File.Reload] or [File.Close].
	OnReload func(err error)

	// Logger gets a line for each of those. Default: slog.Default().
	Logger *slog.Logger
}

// File is a rules file that is followed while the program runs. It is safe for concurrent use.
type File struct {
	path    string
	config  Config
	watcher watcher

	mu    sync.Mutex
	set   *Set
	inUse map[string]*provider
}

// Open reads a file, and follows it until [File.Close]. If its content is at fault, the error is an [*Error].
func Open(path string, config Config) (*File, error) {
	if config.Interval < 0 {
		return nil, errors.New("rules file: Config.Interval must not be negative")
	}
	keys := map[string]keyfunc.Func{} // never nil, which would accept any name
	maps.Copy(keys, config.Keys)
	config.Keys = keys
	config.Interval, config.Logger = cmp.Or(config.Interval, time.Second), cmp.Or(config.Logger, slog.Default())

	f := &File{path: path, config: config, inUse: map[string]*provider{}}
	first := f.read()
	if err := f.install(first); err != nil {
		return nil, err
	}
	f.watch(first)
	return f, nil
}

// Rule returns the named rule for a middleware, which then follows the file. Set its Cost, Estimate, CountIf, Skip
// and MaxWait as on any rule; its OnFailure counts where the file gives none.
//
// From then on, a version of the file that lacks the rule is refused. Rule panics if the running one lacks it.
func (f *File) Rule(name string) gate.Rule {
	f.mu.Lock()
	defer f.mu.Unlock()
	rule, problem := f.usable(f.set, name)
	if problem != nil {
		panic("headgate: " + (&Error{f.path, []Problem{*problem}}).Error())
	}
	if f.inUse[name] == nil {
		f.inUse[name] = &provider{config: &f.config}
		f.inUse[name].rule.Store(rule)
	}
	return gate.Rule{Name: name, Provider: f.inUse[name]}
}

// Current returns the running version.
func (f *File) Current() *Set {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.set
}

func (f *File) usable(set *Set, name string) (*Rule, *Problem) {
	rule, err := set.Rule(name)
	if err != nil {
		return nil, &Problem{Cause: "a rule in use is missing: " + err.Error()}
	}
	if len(rule.plans.order) > 0 && f.config.Plan == nil {
		return nil, &Problem{rule.line, fmt.Sprintf("rule %q has plans, but the program has no Config.Plan to choose one", name)}
	}
	return rule, nil
}

// install makes a reading the running version, if it can serve every rule in use.
func (f *File) install(r reading) error {
	if r.err != nil {
		return r.err
	}
	set, err := parse(f.path, r.data, f.config.Keys)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var problems []Problem
	for _, name := range slices.Sorted(maps.Keys(f.inUse)) {
		if _, problem := f.usable(set, name); problem != nil {
			problems = append(problems, *problem)
		}
	}
	if len(problems) > 0 {
		return newError(f.path, problems)
	}
	f.set = set
	for name, p := range f.inUse {
		p.rule.Store(set.byName[name])
	}
	return nil
}
