package main

import "slices"

// A section is results that are shown together. Prefetch has its own, so that its
// figures do not pass for those of default settings.
type section struct {
	title   string
	results []result
}

// sections groups the results to show, and leaves out a section that has none.
func sections(results []result, show func(result) bool) []section {
	usual := section{title: "Default settings"}
	prefetch := section{title: "With Prefetch"}
	for _, r := range results {
		switch {
		case !show(r):
		case r.scenario.prefetch:
			prefetch.results = append(prefetch.results, r)
		default:
			usual.results = append(usual.results, r)
		}
	}
	return slices.DeleteFunc([]section{usual, prefetch}, func(s section) bool { return len(s.results) == 0 })
}

func (r result) isHeadline() bool { return r.scenario.headline != "" }

func (r result) isHeadlineOrLost() bool { return r.isHeadline() || len(r.rivalsAhead()) > 0 }
