package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/headgate/headgate/internal/printable"
	"github.com/headgate/headgate/rulesfile"
)

type checkReport struct {
	File     string          `json:"file"`
	Valid    bool            `json:"valid"`
	Rules    []describedRule `json:"rules"`
	Problems []problem       `json:"problems"`
}

type describedRule struct {
	Name        string   `json:"name"`
	Description []string `json:"description"`
}

type problem struct {
	Line  int    `json:"line,omitempty"`
	Cause string `json:"cause"`
}

func check(_ context.Context, s *session) error {
	if len(s.opts.args) != 1 {
		return usage("check takes one rules file")
	}
	r := checkReport{File: printable.Text(s.opts.args[0]), Rules: []describedRule{}, Problems: []problem{}}
	var invalid *rulesfile.Error
	switch set, err := rulesfile.Read(s.opts.args[0]); {
	case errors.As(err, &invalid):
		for _, p := range invalid.Problems {
			r.Problems = append(r.Problems, problem(p))
		}
	case err != nil:
		r.Problems = append(r.Problems, problem{Cause: printable.Text(err.Error())})
	default:
		r.Valid = true
		for _, rule := range set.Rules() {
			r.Rules = append(r.Rules, describedRule{spell(rule.Name()), rule.Describe()})
		}
	}
	return s.show(r, r.Valid)
}

func (r checkReport) lines() (lines []string) {
	if r.Valid {
		lines = append(lines, r.File+" is valid, and has "+counted(int64(len(r.Rules)), "rule")+".")
	}
	for _, rule := range r.Rules {
		lines = append(lines, "", rule.Name)
		for _, statement := range rule.Description {
			lines = append(lines, "  "+statement)
		}
	}
	for _, p := range r.Problems {
		place := r.File
		if p.Line > 0 {
			place = fmt.Sprintf("%s:%d", r.File, p.Line)
		}
		lines = append(lines, place+": "+p.Cause)
	}
	return lines
}
