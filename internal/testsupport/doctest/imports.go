package doctest

import (
	"go/ast"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const module = "github.com/headgate/headgate"

// importPaths holds the packages that a block may name without importing them.
// For any other, or for another major version, the block starts with an import.
var importPaths = map[string]string{
	"atomic":   "sync/atomic",
	"bytes":    "bytes",
	"cmp":      "cmp",
	"context":  "context",
	"errors":   "errors",
	"fmt":      "fmt",
	"http":     "net/http",
	"httptest": "net/http/httptest",
	"io":       "io",
	"json":     "encoding/json",
	"log":      "log",
	"maps":     "maps",
	"math":     "math",
	"net":      "net",
	"netip":    "net/netip",
	"os":       "os",
	"slices":   "slices",
	"slog":     "log/slog",
	"strconv":  "strconv",
	"strings":  "strings",
	"sync":     "sync",
	"synctest": "testing/synctest",
	"testing":  "testing",
	"time":     "time",
	"tls":      "crypto/tls",

	"chi":     "github.com/go-chi/chi/v5",
	"echo":    "github.com/labstack/echo/v4",
	"fiber":   "github.com/gofiber/fiber/v2",
	"gin":     "github.com/gin-gonic/gin",
	"redis":   "github.com/redis/go-redis/v9",
	"require": "github.com/stretchr/testify/require",

	"core":    module + "/core",
	"echomw":  module + "/echomw",
	"fibermw": module + "/fibermw",
	"gate":    module + "/gate",
	"ginmw":   module + "/ginmw",
	"keyfunc": module + "/keyfunc",
	"nethttp": module + "/nethttp",

	"rulesfile": module + "/rulesfile",
}

// majorVersion ends an import path without being the package's name.
var majorVersion = regexp.MustCompile(`/v\d+$`)

// missingImports returns the quoted paths of the packages that file names but
// does not import.
func missingImports(file *ast.File) []string {
	missing := map[string]bool{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			// The parser sets Obj on a declared name, such as a variable called log.
			if name, ok := selector.X.(*ast.Ident); ok && name.Obj == nil {
				missing[name.Name] = true
			}
		}
	}
	for _, spec := range file.Imports {
		if spec.Name != nil {
			delete(missing, spec.Name.Name)
		} else {
			delete(missing, path.Base(majorVersion.ReplaceAllString(strings.Trim(spec.Path.Value, `"`), "")))
		}
	}
	var paths []string
	for name := range missing {
		if importPath, ok := importPaths[name]; ok {
			paths = append(paths, strconv.Quote(importPath))
		}
	}
	slices.Sort(paths)
	return paths
}
