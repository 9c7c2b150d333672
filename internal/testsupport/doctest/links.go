package doctest

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	// linkTarget matches [text](target), [name]: target, and HTML's src and href.
	linkTarget = regexp.MustCompile(`(?:\]\(|^\[[^^\]]+\]:\s+|\b(?:src|href)=")([^\s)"]+)`)
	codeSpan   = regexp.MustCompile("`[^`]*`")
	heading    = regexp.MustCompile(`^#{1,6} +(.*\S)`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// checkLinks reports each relative link to a missing file or heading.
func (p page) checkLinks() error {
	var errs []error
	for _, line := range p.prose {
		for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(line.text, ""), -1) {
			if err := p.follow(match[1]); err != nil {
				errs = append(errs, fmt.Errorf("%s:%d: link to %s: %w", p.path, line.line, match[1], err))
			}
		}
	}
	return errors.Join(errs...)
}

func (p page) follow(link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	path := p.path
	if target.Path != "" {
		path = filepath.Join(filepath.Dir(p.path), target.Path)
	}
	if target.Fragment == "" || filepath.Ext(path) != ".md" {
		_, err := os.Stat(path)
		return err
	}
	linked, err := readPage(path)
	if err == nil && !linked.anchors()[target.Fragment] {
		return errors.New("no such heading")
	}
	return err
}

// anchors returns the names that GitHub gives the page's headings.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.prose {
		match := heading.FindStringSubmatch(line.text)
		if match == nil {
			continue
		}
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		name := slug
		for n := 1; anchors[name]; n++ {
			name = fmt.Sprint(slug, "-", n)
		}
		anchors[name] = true
	}
	return anchors
}
