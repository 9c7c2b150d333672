package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/internal/printable"
)

type doctorReport struct {
	Fit      bool      `json:"fit"` // every master answered, and no check failed
	Findings []finding `json:"findings"`
}

type finding struct {
	Node    string          `json:"node,omitempty"`
	Check   string          `json:"check"`
	Verdict inspect.Verdict `json:"verdict"`
	Detail  string          `json:"detail"`
	Fix     string          `json:"fix,omitempty"`
}

func doctor(ctx context.Context, s *session) error {
	findings, unanswered := s.inspector.Diagnose(ctx)
	if len(findings) == 0 {
		return unanswered
	}
	r := doctorReport{Fit: unanswered == nil}
	for _, f := range findings {
		r.Findings = append(r.Findings, finding{printable.Text(f.Node), f.Check, f.Verdict, printable.Text(f.Detail), printable.Text(f.Fix)})
		r.Fit = r.Fit && f.Verdict != inspect.Failed
	}
	return cmp.Or(unanswered, s.show(r, r.Fit))
}

func (r doctorReport) lines() []string {
	var rows [][]string
	for _, f := range r.Findings {
		rows = append(rows, []string{f.Node, string(f.Verdict), f.Check, f.Detail})
		if f.Fix != "" {
			rows = append(rows, []string{"", "", "", "fix: " + f.Fix})
		}
	}
	summary := "This Redis is fit for Headgate."
	if !r.Fit {
		summary = "This Redis is not fit for Headgate."
	} else if slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Fix != "" }) {
		summary = "Headgate works on this Redis, but see the fixes above."
	}
	return append(columns("", rows), "", summary)
}
