package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

type result struct {
	scenario scenario
	rows     []row
}

// A row is one contender's medians.
type row struct {
	contender
	sample
}

func (r result) fastestRival() (best sample, found bool) {
	for _, row := range r.rows {
		if row.rival && row.rate > best.rate {
			best, found = row.sample, true
		}
	}
	return best, found
}

// judge returns a row's ratio to the fastest rival, and its target with the verdict.
func (r result) judge(row row) (ratio, verdict string) {
	rival, found := r.fastestRival()
	ratio = "-"
	if found {
		// Rounded down, so that a near miss does not print as its target.
		ratio = fmt.Sprintf("%.2fx", math.Floor(row.rate/rival.rate*100)/100)
	}
	switch target := r.scenario.target; {
	case row.rival:
		return ratio, ""
	case target.needsRival && !found:
		return ratio, target.text + ": no rival ran"
	case target.met(row.sample, rival):
		return ratio, target.text + ": met"
	default:
		return ratio, target.text + ": MISSED"
	}
}

func writeTable(w io.Writer, results []result) error {
	var text strings.Builder
	text.WriteString("scenario\tcallers\tkeys\tcontender\tdecisions/s\tp50 µs\tp99 µs\tallocs\tRedis µs\tB/key\tuncounted\tratio\ttarget\n")
	for _, r := range results {
		work := fmt.Sprintf("%s\t%d\t%d", r.scenario.name, r.scenario.callers, r.scenario.keys)
		for _, row := range r.rows {
			ratio, verdict := r.judge(row)
			fmt.Fprintf(&text, "%s\t%s\t%.0f\t%.1f\t%.1f\t%.2f\t%s\t%s\t%d\t%s\t%s\n",
				work, row.name, row.rate, row.p50.Seconds()*1e6, row.p99.Seconds()*1e6, row.allocs,
				figure(row.redisCPU, 2), figure(row.heapPerKey, 0), row.uncounted, ratio, verdict)
			work = "\t\t"
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

func figure(value float64, decimals int) string {
	if math.IsNaN(value) {
		return "-"
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
