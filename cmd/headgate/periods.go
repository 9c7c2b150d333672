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

func exportPeriods(ctx context.Context, con console, opts *options) error {
	until := cmp.Or(opts.until, time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC))
	switch {
	case opts.csv && opts.json:
		return usage("pass --csv or --json, not both")
	case !opts.from.Before(until):
		return usage("--from must be before --until")
	}
	l, err := limitsFrom(opts)
	if err != nil {
		return err
	}
	query := inspect.Query{Name: l.only}
	if len(opts.args) > 0 || opts.apiKey || opts.key != "" {
		who, err := callerFrom(ctx, con, opts, l)
		if err != nil {
			return err
		}
		query.Keys = who.keys
	}
	inspector, disconnect, err := connect(ctx, con, opts)
	if err != nil {
		return err
	}
	defer disconnect()

	// Nothing is written until the scan is complete, so that a part of the bill cannot pass for all of it.
	r := periodsReport{Periods: []closedPeriod{}, asCSV: opts.csv}
	step, done := progress(con.stderr)
	query.Progress = step
	err = inspector.ScanClosed(ctx, query, opts.from, until, func(p inspect.ClosedPeriod) {
		r.Periods = append(r.Periods, closedPeriod{spell(p.Name), spell(p.Key), p.Hashed, quotaPeriod(p.Period), p.End, p.Used})
	})
	done()
	if err != nil {
		return err
	}
	slices.SortFunc(r.Periods, func(a, b closedPeriod) int {
		return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Period, b.Period))
	})
	return con.verdict(opts, r, len(r.Periods) > 0 || query.Keys == nil)
}

func (r periodsReport) lines() []string {
	if r.asCSV {
		return r.csvLines()
	}
	if len(r.Periods) == 0 {
		return []string{"Nothing matched: no such closed period has usage under this prefix."}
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
