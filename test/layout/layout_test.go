// Package layout holds the repository to the layout in docs/contributing/design.md.
package layout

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
)

const (
	checkout = "../.."
	module   = "github.com/nodeboot/nodeboot/"
)

// layers lists the product's folders from the top down. A package may import those of its own
// folder and of lower layers. Folders that share a layer don't import each other.
var layers = [][]string{
	{"agent"},
	{"steps"},
	{"internal/validate"},
	{"internal/daemon"},
	{"internal/report"},
	{"internal/daemon/checkpoint"},
	{"internal/node", "internal/cluster"},
	{"internal/rendezvous"},
	{"internal/kube", "internal/etcd"},
	{"internal/aws"},
	{"internal/host/system"},
	{"internal/host/artifact", "internal/host/unit", "internal/pki", "imds"},
	{"internal/revision"},
	{"internal/spec"},
	{"kubeadm"},
	{"internal/engine"},
	{"internal/host"},
	{"internal/fault", "internal/pins", "internal/report/redact", "packaging"},
}

// place returns the longest folder in layers that holds a package, and its layer.
func place(t *testing.T, pkg string) (folder string, layer int) {
	for i, folders := range layers {
		for _, f := range folders {
			if strings.HasPrefix(pkg+"/", f+"/") && len(f) > len(folder) {
				folder, layer = f, i
			}
		}
	}
	if folder == "" {
		t.Fatalf("%s is in no layer", pkg)
	}
	return folder, layer
}

// productImports returns what each file of the product imports. Tests and their servers may import anything.
func productImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	for _, top := range []string{"agent", "steps", "imds", "kubeadm", "internal"} {
		err := fs.WalkDir(os.DirFS(checkout), top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.HasSuffix(path.Dir(name), "test") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path.Join(checkout, name), nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, imported := range file.Imports {
				target, _ := strconv.Unquote(imported.Path.Value)
				imports[name] = append(imports[name], target)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return imports
}

func TestImportsPointDown(t *testing.T) {
	for file, imports := range productImports(t) {
		from, fromLayer := place(t, path.Dir(file))
		for _, target := range imports {
			if target, ours := strings.CutPrefix(target, module); ours {
				if to, toLayer := place(t, target); to != from && toLayer <= fromLayer {
					t.Errorf("%s imports %s, which is not below it", file, target)
				}
			}
		}
	}
}

// Executing a template keeps the linker from dropping unused methods, which doubles the program's size.
func TestProductUsesNoTemplates(t *testing.T) {
	for file, imports := range productImports(t) {
		if slices.Contains(imports, "text/template") || slices.Contains(imports, "html/template") {
			t.Errorf("%s imports a template package", file)
		}
	}
}

func TestInternalFitsOnAScreen(t *testing.T) {
	if entries, err := os.ReadDir(checkout + "/internal"); err != nil || len(entries) > 16 {
		t.Errorf("internal/ has %d entries: %v", len(entries), err)
	}
}
