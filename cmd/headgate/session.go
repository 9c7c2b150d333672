package main

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/headgate/headgate/core/inspect"
)

// session is what a command works with.
type session struct {
	console
	opts      *options
	limits    limits
	caller    caller // zero if the command is about everybody
	inspector *inspect.Inspector

	notes      []string  // go below the report
	progressAt time.Time // when a scan's progress was last shown, or the scan began
}

// runWith prepares what the command's flags ask for, and runs it. Mistakes are found before it connects.
func (c command) runWith(ctx context.Context, con console, opts *options) (err error) {
	s := &session{console: con, opts: opts}
	if s.limits, err = limitsFrom(opts); err != nil {
		return err
	}
	if c.takes("key") && opts.callers() > 0 {
		s.limits.oneCaller = true
		if err := s.readCaller(ctx); err != nil {
			return err
		}
	}
	if c.takes("redis") {
		client, err := connect(ctx, cmp.Or(opts.redis, con.redisURL))
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }()
		defer closeWhenDone(ctx, client)()
		if s.inspector, err = inspect.New(client, opts.prefix); err != nil {
			return exitError{exitUsage, err}
		}
		defer s.inspector.Close()
		defer s.clearProgress()
	}
	return c.run(ctx, s)
}

// query picks the counters that the command is about.
func (s *session) query() inspect.Query {
	s.progressAt = time.Now()
	return inspect.Query{Name: s.limits.only, Keys: s.caller.keys, Limits: s.limits.of, Progress: s.showProgress}
}

// note adds a remark to the report, unless it is empty or there already.
func (s *session) note(text string) {
	if text != "" && !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

// unknownRule says so if Redis has nothing under the name that --rule gives. It returns "" if Redis has, or will not say.
func (s *session) unknownRule(ctx context.Context) string {
	const maxListed = 20
	if s.limits.only == "" || s.limits.rules != nil { // a rules file has vouched for the name
		return ""
	}
	names, err := s.inspector.Names(ctx)
	if err != nil || slices.Contains(names, s.limits.only) {
		return ""
	}
	if len(names) == 0 {
		return "Redis has no counter at all under this prefix."
	}
	var listed []string
	for _, name := range names[:min(len(names), maxListed)] {
		listed = append(listed, spell(name))
	}
	if len(names) > maxListed {
		listed = append(listed, "and others")
	}
	return "Redis has no counter of a rule " + spell(s.limits.only) + ". Its rules are: " + strings.Join(listed, ", ") + "."
}

// report is a command's result, which is also its JSON.
type report interface{ lines() []string }

// text returns a report's lines, and the notes.
func (s *session) text(r report) []string {
	if len(s.notes) == 0 {
		return r.lines()
	}
	return slices.Concat(r.lines(), []string{""}, s.notes)
}

// show writes r as text, or as one line of JSON. If it is not good news, the command ends with errBad.
func (s *session) show(r report, good bool) (err error) {
	s.clearProgress()
	if s.opts.json {
		encoder := json.NewEncoder(s.stdout)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(r)
	} else if lines := s.text(r); len(lines) > 0 {
		_, err = io.WriteString(s.stdout, strings.Join(lines, "\n")+"\n")
	}
	if err != nil {
		return exitError{exitBad, err}
	} else if !good {
		return errBad
	}
	return nil
}
