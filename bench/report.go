package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

func writeTable(w io.Writer, results []result) error {
	var text strings.Builder
	text.WriteString("scenario\tcallers\tkeys\tcontender\tdecisions/s\tp50 µs\tp99 µs\tallocs\tRedis µs\tRedis calls/s\tAOF B\tB/key\theap growth\tuncounted\toverhead\tratio\ttarget\n")
	for _, r := range results {
		work := fmt.Sprintf("%s\t%d\t%d", r.scenario.name, r.scenario.callers, r.scenario.keys)
		for _, row := range r.rows {
			target := ""
			if v := r.verdict(row); v != noVerdict {
				target = r.scenario.target.text + ": " + string(v)
			}
			fmt.Fprintf(&text, "%s\t%s\t%.0f\t%s\t%s\t%.2f\t%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n",
				work, row.name, row.rate, figure(micros(row.p50), 1, ""), figure(micros(row.p99), 1, ""), row.allocs,
				figure(row.redisCPU, 2, ""), figure(row.redisCalls, 1, ""), figure(row.aofBytes, 0, ""),
				figure(row.bytesPerKey, 0, ""), megabytes(row.heapGrowth), row.uncounted,
				r.overhead(row), r.ratioText(row), target)
			work = "\t\t"
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

// micros is NaN for 0, which is a latency that was not measured.
func micros(d time.Duration) float64 {
	if d == 0 {
		return math.NaN()
	}
	return float64(d) / float64(time.Microsecond)
}

func figure(value float64, decimals int, unit string) string {
	if math.IsNaN(value) {
		return "-"
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + unit
}

func megabytes(bytes float64) string { return figure(bytes/1e6, 1, " MB") }

func times(ratio float64) string { return figure(ratio, 2, "x") }

func perSecond(rate float64) string {
	switch {
	case rate >= 1e6:
		return figure(rate/1e6, 2, "M/s")
	case rate >= 1e5:
		return figure(rate/1e3, 0, "k/s")
	default:
		return figure(rate/1e3, 1, "k/s")
	}
}
