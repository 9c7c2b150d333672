// Package doctest checks the Markdown pages: their Go blocks compile, the tests
// among those pass, and their relative links lead somewhere.
//
// A block that starts with a package clause is built as it is. Any other holds
// whole top-level declarations, and gets its imports from the table in imports.go.
package doctest

import (
	"fmt"
	"os"
	"strings"
)

// A page is a Markdown file, split into prose and Go code.
type page struct {
	path   string
	prose  []excerpt // one for each line outside a fence
	blocks []excerpt
}

// An excerpt is text and the line of its page on which it starts.
type excerpt struct {
	line int
	text string
}

func readPage(path string) (page, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return page{}, err
	}
	p := page{path: path}
	var fence, language string // fence is empty outside a block
	var block excerpt
	for i, line := range strings.Split(string(data), "\n") {
		trimmed := strings.TrimSpace(line)
		info := strings.TrimLeft(trimmed, "`")
		ticks := strings.TrimSuffix(trimmed, info)
		switch {
		case fence == "" && len(ticks) >= 3:
			fence, block = ticks, excerpt{line: i + 2}
			language, _, _ = strings.Cut(strings.TrimSpace(info), " ")
		case fence == "":
			p.prose = append(p.prose, excerpt{i + 1, line})
		case len(ticks) >= len(fence) && info == "":
			if language == "go" {
				p.blocks = append(p.blocks, block)
			}
			fence = ""
		default:
			block.text += line + "\n"
		}
	}
	if fence != "" {
		return page{}, fmt.Errorf("%s:%d: the block is never closed", path, block.line-1)
	}
	return p, nil
}
