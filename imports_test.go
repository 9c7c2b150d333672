package headgate_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/headgate/headgate/"

// layers runs from the top down. A package may import only those in later rows. A package that is not listed
// belongs to the row of its nearest listed parent.
var layers = [][]string{
	{"cmd", "examples", "adapter/adaptertest", "adapter/metrickit/metrictest"},
	{"nethttp", "ginmw", "echomw", "fibermw", "contrib", "rulesfile"},
	{"adapter", "core/inspect"},
	{"gate", "outbound"},
	{"keyfunc", "core"},
	{"core/internal/ledger", "core/internal/refused", "core/internal/shortcut"},
	{"core/internal/memstore", "core/internal/redisstore"},
	{"core/internal/batcher"},
	{"core/internal/algo", "core/internal/background", "internal/clientip", "internal/testsupport",
		"internal/digest", "internal/printable"},
}

var frameworks = []string{
	"github.com/gin-gonic", "github.com/go-chi", "github.com/gofiber", "github.com/labstack", "github.com/valyala/fasthttp",
}

func TestImportsPointOneWay(t *testing.T) {
	for dir, imports := range readImports(t, false) {
		from, entry := layerOf(dir)
		if from < 0 && dir != "." {
			t.Errorf("%s is in no layer", dir)
		}
		for _, imported := range imports {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			if to, other := layerOf(strings.TrimPrefix(imported, module)); to <= from && other != entry {
				t.Errorf("%s imports %s, which is not below it", dir, imported)
			}
		}
	}
}

func TestInnerPackagesKnowNoFramework(t *testing.T) {
	plain := readImports(t, false)
	for dir, imports := range readImports(t, true) {
		if !under(dir, "core", "gate", "keyfunc", "rulesfile") {
			continue
		}
		// Follow our own packages, so that a helper cannot bring one in.
		for i := 0; i < len(imports); i++ {
			imported := imports[i]
			if under(imported, frameworks...) || under(dir, "core") && under(imported, "net/http") {
				t.Errorf("%s or its tests depend on %s", dir, imported)
			}
			if ours, ok := strings.CutPrefix(imported, module); ok {
				imports = appendNew(imports, plain[ours]...)
			}
		}
	}
}

// Users may pair a contrib module with a later root, in which anything internal may have changed.
func TestContribImportsNothingInternalToTheRoot(t *testing.T) {
	for dir, imports := range readImports(t, true) {
		for _, imported := range imports {
			ours, ok := strings.CutPrefix(imported, module)
			if ok && under(dir, "contrib") && !under(ours, "contrib") && slices.Contains(strings.Split(ours, "/"), "internal") {
				t.Errorf("%s or its tests import %s", dir, imported)
			}
		}
	}
}

// readImports returns each folder's imports, under any build tags and in every module but bench.
func readImports(t *testing.T, withTests bool) map[string][]string {
	imports := map[string][]string{}
	require.NoError(t, fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (name == "bench" || entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || !withTests && strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			imports[path.Dir(name)] = appendNew(imports[path.Dir(name)], imported)
		}
		return nil
	}))
	require.Contains(t, imports, "core")
	return imports
}

// layerOf returns the row and the entry of layers that cover dir, or -1.
func layerOf(dir string) (row int, entry string) {
	for ; dir != "."; dir = path.Dir(dir) {
		if row := slices.IndexFunc(layers, func(l []string) bool { return slices.Contains(l, dir) }); row >= 0 {
			return row, dir
		}
	}
	return -1, ""
}

func under(name string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(p string) bool { return name == p || strings.HasPrefix(name, p+"/") })
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
