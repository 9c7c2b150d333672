package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/core/inspect"
)

// periodsReport is the result of the usage command.
type periodsReport struct {
	Periods []closedPeriod `json:"periods"`

	asCSV bool
}

type closedPeriod struct {
	Rule   string    `json:"rule"`
	Key    string    `json:"key"`
	Hashed bool      `json:"hashed,omitempty"`
	Period string    `json:"period"`
	End    time.Time `json:"end"`
	Used   int64     `json:"used"`
}

func exportPeriods(ctx context.Context, s *session) error {
	// Nothing is written until the scan is complete, so that a part of the bill cannot pass for all of it.
	periods, err := s.closedPeriods(ctx)
	if err != nil {
		return err
	}
	// Standard output is only the export, so that a program can read it.
	s.notes = nil
	var unknown string
	if len(periods) == 0 {
		unknown = s.unknownRule(ctx)
		s.clearProgress()
		say(s.stderr, "Nothing matched. "+cmp.Or(unknown, "No such quota has a closed period with usage under this prefix."))
	}
	return s.show(periodsReport{periods, s.opts.csv}, len(periods) > 0 || (!s.limits.oneCaller && unknown == ""))
}

func (s *session) closedPeriods(ctx context.Context) ([]closedPeriod, error) {
	periods := []closedPeriod{}
	err := s.inspector.ScanClosed(ctx, s.query(), s.opts.from, s.opts.until, func(p inspect.ClosedPeriod) {
		periods = append(periods, closedPeriod{spell(p.Name), spell(p.Key), p.Hashed, quotaPeriod(p.Period), p.End, p.Used})
	})
	slices.SortFunc(periods, func(a, b closedPeriod) int {
		return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Period, b.Period))
	})
	return periods, err
}

func (r periodsReport) lines() []string {
	if r.asCSV {
		return r.csvLines()
	}
	var rows [][]string
	for _, p := range r.Periods {
		rows = append(rows, []string{p.Rule, p.Period + " ended " + p.End.Format(time.RFC3339), grouped(p.Used) + " used", p.Key})
	}
	return columns("", rows)
}

func (r periodsReport) csvLines() []string {
	rows := [][]string{{"rule", "key", "hashed", "period", "end", "used"}}
	for _, p := range r.Periods {
		rows = append(rows, []string{
			textCell(p.Rule), textCell(p.Key), strconv.FormatBool(p.Hashed),
			p.Period, p.End.Format(time.RFC3339Nano), strconv.FormatInt(p.Used, 10),
		})
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(rows) // a Builder does not fail
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

// textCell keeps a spreadsheet from taking spelled text for a formula, a number or a date. Every cell gets the
// apostrophe, so that a program can always remove it. A semicolon is escaped, since in some locales it starts a cell.
func textCell(spelled string) string {
	if strings.Contains(spelled, ";") {
		spelled = strings.ReplaceAll(strconv.QuoteToASCII(unspell(spelled)), ";", `\x3b`)
	}
	return "'" + spelled
}
