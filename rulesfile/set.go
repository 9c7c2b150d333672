// Package rulesfile reads rate-limit rules from a YAML file, and follows the file while a service runs.
//
// A service calls [Open], and attaches each [File.Rule] to its routes. A tool that only looks calls [Read].
// The format is in docs/rules-file.md.
package rulesfile

import (
	"fmt"
	"io"
	"os"
	"slices"
)

// Set is the rules of one version of a file. It never changes, and is safe for concurrent use.
type Set struct {
	rules  []*Rule
	byName map[string]*Rule
}

// Read reads and validates a file once. If its content is at fault, the error is an [*Error].
// It accepts any "key: func NAME", since only the service knows those; their callers are taken as written.
func Read(path string) (*Set, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, data, nil)
}

// readFile stops one byte past maxSize, which is enough for parse to refuse the file.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("rules file: %w", err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("rules file: %w", err)
	}
	return data, nil
}

// Rules returns the rules in the file's order.
func (s *Set) Rules() []*Rule { return slices.Clone(s.rules) }

// Rule returns the named rule, or an error that lists the rules there are.
func (s *Set) Rule(name string) (*Rule, error) {
	if rule := s.byName[name]; rule != nil {
		return rule, nil
	}
	names := make([]string, len(s.rules))
	for i, rule := range s.rules {
		names[i] = rule.name
	}
	return nil, fmt.Errorf("no rule is named %q; the file has %s", name, abridge(names))
}
