package doctest

import (
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// compile vets all blocks in one call, as packages of a user's module in the empty folder dir, and
// runs their tests. They can import from the checkout at root, an absolute path.
func compile(root, dir string, pages []page) error {
	var errs []error
	for i, p := range pages {
		for _, block := range p.blocks {
			source, err := p.source(block)
			if err == nil {
				err = writeFile(filepath.Join(dir, p.fileOf(i, block)), source)
			}
			errs = append(errs, err)
		}
	}
	modules, err := findModules(root)
	if err != nil {
		return err
	}
	return errors.Join(append(errs,
		goCommand(dir, "mod", "init", "example.com/docs"),
		goCommand(dir, append([]string{"work", "init", "."}, modules...)...),
		goCommand(dir, "vet", "-mod=readonly", "./..."),
		goCommand(dir, "test", "-mod=readonly", "./..."),
	)...)
}

// fileOf returns where a block of the page with this index goes. The blocks of a page with tests are one package.
func (p page) fileOf(index int, block excerpt) string {
	isTest := func(b excerpt) bool { return strings.Contains(b.text, "func Test") }
	if slices.ContainsFunc(p.blocks, isTest) {
		return fmt.Sprintf("page%d/line%d_test.go", index, block.line)
	}
	return fmt.Sprintf("page%dline%d/block.go", index, block.line)
}

// source makes a Go file of a block. Its errors will point into the page.
func (p page) source(block excerpt) (string, error) {
	body := fmt.Sprintf("//line %s:%d:1\n%s", p.path, block.line, block.text)
	if _, err := parser.ParseFile(token.NewFileSet(), "", body, parser.PackageClauseOnly); err == nil {
		return body, nil
	}
	const clause = "package block\n"
	file, err := parser.ParseFile(token.NewFileSet(), "", clause+body, 0)
	if err != nil {
		return "", fmt.Errorf("%w (a block is a whole file, or whole declarations)", err)
	}
	return clause + "import (" + strings.Join(missingImports(file), ";") + ")\n" + body, nil
}

// findModules returns the folders of the modules that users can import.
func findModules(root string) ([]string, error) {
	var modules []string
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (path == "bench" || name == "testdata" || name[0] == '.') {
			return fs.SkipDir
		}
		if name == "go.mod" {
			modules = append(modules, filepath.Join(root, filepath.Dir(path)))
		}
		return nil
	})
	return modules, err
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

func goCommand(dir string, args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=auto") // The workspace in dir, whatever the user's is.
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w\n%s", args[0], err, output)
	}
	return nil
}
