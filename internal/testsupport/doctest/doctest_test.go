package doctest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// projectPages returns the checkout's root, its README and its other pages.
func projectPages(t *testing.T) (root string, pages []page) {
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	paths := []string{filepath.Join(root, "README.md")}
	for _, pattern := range []string{"CONTRIBUTING.md", "docs/*.md"} {
		matches, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		paths = append(paths, matches...)
	}
	for _, path := range paths {
		p, err := readPage(path)
		require.NoError(t, err)
		pages = append(pages, p)
	}
	return root, pages
}

func TestGoBlocksCompile(t *testing.T) {
	root, pages := projectPages(t)
	require.NotEmpty(t, pages[0].blocks, "the README shows no Go")
	if err := compile(root, t.TempDir(), pages); err != nil {
		t.Fatal(err)
	}
}

func TestLinksResolve(t *testing.T) {
	_, pages := projectPages(t)
	for _, p := range pages {
		if err := p.checkLinks(); err != nil {
			t.Error(err)
		}
	}
}

// samplePage writes lines to sample.md in dir, with ' for a backquote.
func samplePage(t *testing.T, dir string, lines ...string) page {
	path := filepath.Join(dir, "sample.md")
	require.NoError(t, writeFile(path, strings.ReplaceAll(strings.Join(lines, "\n"), "'", "`")))
	p, err := readPage(path)
	require.NoError(t, err)
	return p
}

func TestBrokenBlocksAreReportedByLine(t *testing.T) {
	root := t.TempDir()
	p := samplePage(t, root,
		"'''go", "var wait = time.Fortnight", "'''",
		"'''go", "package main", "func main() { fmt.Println() }", "'''",
		"'''go", "wait := time.Second", "'''",
	)
	err := compile(root, t.TempDir(), []page{p})
	assert.ErrorContains(t, err, "sample.md:2:17: undefined: time.Fortnight")
	assert.ErrorContains(t, err, "sample.md:6:15: undefined: fmt")
	assert.ErrorContains(t, err, "sample.md:9:1: expected declaration")
}

func TestAFailingTestIsReportedByLine(t *testing.T) {
	root := t.TempDir()
	p := samplePage(t, root,
		"'''go", `const cause = "stale"`, "'''",
		"'''go", "func TestPage(t *testing.T) { t.Error(cause) }", "'''",
	)
	assert.ErrorContains(t, compile(root, t.TempDir(), []page{p}), "sample.md:5: stale")
}

func TestBlocksImportFromEveryModule(t *testing.T) {
	root := t.TempDir()
	for path, text := range map[string]string{
		"go.mod":           "module example.com/m\ngo 1.26.0",
		"m.go":             "package m\nconst N = 1",
		"contrib/x/go.mod": "module example.com/m/contrib/x\ngo 1.26.0\nrequire example.com/m v0.0.0\nreplace example.com/m => ../..",
		"contrib/x/x.go":   "package x\nimport \"example.com/m\"\nconst N = m.N",
	} {
		require.NoError(t, writeFile(filepath.Join(root, path), text))
	}
	p := samplePage(t, root,
		"'''go", `import ("example.com/m/contrib/x"; "time")`,
		"func f(log *slog.Logger) { log.Info(fmt.Sprint(x.N * time.Second)) }", "'''",
		"'''sh", "not Go", "'''",
	)
	require.Len(t, p.blocks, 1)
	require.NoError(t, compile(root, t.TempDir(), []page{p}))
}

func TestBrokenLinksAreReportedByLine(t *testing.T) {
	err := samplePage(t, t.TempDir(),
		"# The 'Limit' type, again",
		"[a](sample.md) [b](#the-limit-type-again) [c](https://example.com/x) 'f[T](x)'",
		"[d](gone.md)",
		"[e](sample.md#gone)",
	).checkLinks()
	assert.ErrorContains(t, err, "sample.md:3: link to gone.md")
	assert.ErrorContains(t, err, "sample.md:4: link to sample.md#gone: no such heading")
	assert.NotContains(t, err.Error(), "sample.md:2")
}
