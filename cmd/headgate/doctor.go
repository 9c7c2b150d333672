package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/internal/printable"
)

type doctorReport struct {
	Fit      bool              `json:"fit"` // every master answered, and no check failed
	Findings []inspect.Finding `json:"findings"`
}

func doctor(ctx context.Context, s *session) error {
	findings, unanswered := s.inspector.Diagnose(ctx)
	if len(findings) == 0 {
		return unanswered
	}
	r := doctorReport{Fit: unanswered == nil}
	for _, f := range findings {
		f.Node, f.Detail, f.Fix = printable.Text(f.Node), printable.Text(f.Detail), printable.Text(f.Fix)
		r.Findings = append(r.Findings, f)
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
	} else if slices.ContainsFunc(r.Findings, func(f inspect.Finding) bool { return f.Fix != "" }) {
		summary = "Headgate works on this Redis, but see the fixes above."
	}
	return append(columns("", rows), "", summary)
}
