package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth  = 760
	labelWidth  = 240
	longestBar  = 390
	lineHeight  = 20
	shortestBar = 2 // A hundredth of the longest must still show.
)

// Beyond this ratio the rival's bar is too short to compare by eye, so the ratio is written out.
const writtenRatio = 10

// Middle tones, which read on white and on black. An image cannot tell which its page has.
const (
	inkColour   = "#768390"
	oursColour  = "#2f81f7"
	otherColour = "#9aa4af"
)

// writeChart draws a group of bars for each headline scenario, each group to its own scale.
func writeChart(path string, results []result) error {
	var shapes strings.Builder
	y := 0
	for _, s := range sections(results, result.isHeadline) {
		y = drawTitle(&shapes, s.title, y)
		for _, r := range s.results {
			y = drawGroup(&shapes, r, y)
		}
	}
	if y == 0 {
		return errors.New("no headline scenario ran, so there is no chart to draw")
	}
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img"
  font-family="system-ui, sans-serif" font-size="13" fill="%[3]s">
<title>Headgate and other limiters. Default settings and Prefetch are drawn apart. For times, shorter is better. For requests a second, longer is better.</title>
%[4]s</svg>
`, chartWidth, y, inkColour, &shapes)
	return os.WriteFile(path, []byte(svg), 0o644)
}

// drawTitle draws a section's title over a rule, and returns where its first group starts.
func drawTitle(w *strings.Builder, title string, y int) int {
	y += 3 * lineHeight / 2
	fmt.Fprintf(w, `<text x="4" y="%d" font-size="18" font-weight="700">%s</text>`, y-8, html.EscapeString(title))
	fmt.Fprintf(w, `<rect y="%d" width="%d" height="1"/>`+"\n", y, chartWidth)
	return y + lineHeight/4
}

// drawGroup draws from y down, and returns where the next group starts.
func drawGroup(w *strings.Builder, r result, y int) int {
	y += lineHeight
	fmt.Fprintf(w, `<text x="4" y="%d" font-size="14" font-weight="600">%s</text>`+"\n", y-3, html.EscapeString(r.scenario.headline))
	byScore := func(a, b row) int { return cmp.Compare(r.score(a), r.score(b)) }
	highest := r.score(slices.MaxFunc(r.rows, byScore))
	// The best comes first, which is the lowest cost or the highest rate.
	rows := slices.SortedStableFunc(slices.Values(r.rows), byScore)
	if r.scenario.basis == byRate {
		slices.Reverse(rows)
	}
	for _, row := range rows {
		y += lineHeight
		colour := otherColour
		if row.role == judged {
			colour = oursColour
		}
		length := max(int(longestBar*r.score(row)/highest), shortestBar)
		fmt.Fprintf(w, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y-3, html.EscapeString(row.name))
		fmt.Fprintf(w, `<rect x="%d" y="%d" width="%d" height="14" rx="2" fill="%s"/>`, labelWidth, y-14, length, colour)
		fmt.Fprintf(w, `<text x="%d" y="%d">%s</text>`+"\n", labelWidth+length+6, y-3, barLabel(r, row))
	}
	return y + lineHeight/2
}

func barLabel(r result, row row) string {
	label := r.scenario.basis.format(r.score(row))
	if ratio := r.ratio(row); row.role == judged && r.scenario.basis == byRate && ratio >= writtenRatio {
		label += fmt.Sprintf(" (%dx)", int(ratio))
	}
	return label
}
