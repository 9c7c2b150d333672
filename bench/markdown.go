package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

const startMarker, endMarker = "<!-- bench -->", "<!-- /bench -->"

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

// updatePage puts a line for each scenario between the page's markers.
func updatePage(path, conditions string, results []result) error {
	head, tail, err := splitPage(path)
	if err != nil {
		return err
	}
	var targets, others string
	for _, r := range results {
		if r.scenario.target.met == nil {
			others += r.markdownCells() + "\n"
		} else {
			targets += fmt.Sprintf("%s %s | %s |\n", r.markdownCells(), r.scenario.target.text, r.overallVerdict())
		}
	}
	const columns, rule = "\n| Scenario | Callers | Keys | Headgate | Beside | Ratio |", "\n|---|--:|--:|--:|---|--:|"
	text := "\n" + conditions + ". A range spans Headgate's contenders.\n"
	if targets != "" {
		text += columns + " Target | Verdict |" + rule + "---|---|\n" + targets
	}
	if others != "" {
		text += columns + rule + "\n" + others
	}
	return os.WriteFile(path, []byte(head+text+"\n"+tail), 0o644)
}

func (r result) markdownCells() string {
	var ours []row
	var scores []float64
	var others []string
	best, _ := r.fastest(rival)
	for _, row := range r.rows {
		switch {
		case row.role == judged:
			ours = append(ours, row)
			scores = append(scores, r.score(row))
		case row.role == rival && row.name != best.name && !r.scenario.basis.isRedisCost():
			// A slower rival is left out.
		case row.role == baseline && r.scenario.basis == byAddedTime:
			others = append(others, row.name+" "+figure(1e9/row.rate, 0, " ns"))
		default:
			others = append(others, row.name+" "+r.scenario.basis.format(r.score(row)))
		}
	}
	s := r.scenario
	return fmt.Sprintf("| %s | %d | %d | %s | %s | %s |", s.name, s.callers, s.keys,
		span(scores, s.basis.format), cmp.Or(strings.Join(others, ", "), "-"), r.ratioText(ours...))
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
