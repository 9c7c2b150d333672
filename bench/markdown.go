package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

const startMarker, endMarker = "<!-- bench -->", "<!-- /bench -->"

const tableHead = `| Scenario | Callers | Keys | Headgate | Beside | Ratio | Ahead of Headgate | Target | Verdict |
|---|--:|--:|--:|---|--:|---|---|---|
`

// splitPage returns what a page has up to its start marker, and from its end marker on.
func splitPage(path string) (head, tail string, err error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	head, rest, _ := strings.Cut(string(page), startMarker)
	_, tail, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", fmt.Errorf("%s needs %s and then %s", path, startMarker, endMarker)
	}
	return head + startMarker, endMarker + tail, nil
}

// updatePage puts a line between the page's markers for each headline scenario,
// and for each in which a rival is ahead.
func updatePage(path, conditions string, results []result) error {
	head, tail, err := splitPage(path)
	if err != nil {
		return err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s. A range spans Headgate's contenders.\n", conditions)
	for _, s := range sections(results, result.isHeadlineOrLost) {
		fmt.Fprintf(&text, "\n### %s\n\n%s", s.title, tableHead)
		for _, r := range s.results {
			fmt.Fprintf(&text, "%s %s | %s | %s |\n", r.markdownCells(), list(r.rivalsAhead()),
				cmp.Or(r.scenario.target.text, "-"), cmp.Or(r.overallVerdict(), "-"))
		}
	}
	return os.WriteFile(path, []byte(head+text.String()+"\n"+tail), 0o644)
}

func list(items []string) string { return cmp.Or(strings.Join(items, ", "), "-") }

func (r result) markdownCells() string {
	var ours []row
	var others []string
	best, _ := r.fastest(rival)
	ahead := r.rivalsAhead()
	for _, row := range r.rows {
		switch {
		case row.role == judged:
			ours = append(ours, row)
		case row.role == rival && row.name != best.name && !r.scenario.basis.isRedisCost() && !slices.Contains(ahead, row.name):
			// A slower rival is left out.
		case row.role == baseline && r.scenario.basis == byAddedTime:
			others = append(others, row.name+" "+figure(1e9/row.rate, 0, " ns"))
		default:
			others = append(others, row.name+" "+r.figures(row))
		}
	}
	s := r.scenario
	return fmt.Sprintf("| %s | %d | %d | %s | %s | %s |", s.name, s.callers, s.keys,
		r.figures(ours...), list(others), r.ratioText(ours...))
}

// figures gives the range of the rows' scores, and then that of the scenario's aside.
func (r result) figures(rows ...row) string {
	text := spanOf(rows, r.score, r.scenario.basis.format)
	if a := r.scenario.aside; a.value != nil {
		values := spanOf(rows, func(row row) float64 { return a.value(row.sample) }, a.format)
		text += fmt.Sprintf(" (%s: %s)", a.label, values)
	}
	return text
}

func spanOf(rows []row, value func(row) float64, format func(float64) string) string {
	var values []float64
	for _, row := range rows {
		values = append(values, value(row))
	}
	return span(values, format)
}

func (b basis) format(score float64) string {
	switch b {
	case byAddedTime:
		return "+" + figure(score, 0, " ns")
	case byLatency:
		return figure(score/1e3, 2, " ms")
	case byRedisCPU:
		return figure(score, 1, " µs")
	case byMemory, byAOFBytes:
		return figure(score, 0, " B")
	default:
		return perSecond(score)
	}
}

func span(values []float64, format func(float64) string) string {
	if len(values) == 0 {
		return "-"
	}
	return strings.Join(slices.Compact([]string{format(slices.Min(values)), format(slices.Max(values))}), " to ")
}

// overallVerdict names the contenders that missed, unless all of them did.
func (r result) overallVerdict() string {
	var misses []string
	overall := noVerdict
	for _, row := range r.rows {
		if v := r.verdict(row); v == missed {
			misses = append(misses, strings.TrimPrefix(row.name, "headgate/"))
		} else if v != noVerdict {
			overall = v
		}
	}
	switch {
	case len(misses) == 0:
		return string(overall)
	case overall == noVerdict:
		return "**missed**"
	default:
		return "**missed** by " + strings.Join(misses, ", ")
	}
}
