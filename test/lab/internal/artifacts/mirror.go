package artifacts

import (
	"cmp"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// Mirror serves each file from the first directory that has it. Faults damage files, and never their checksums.
func Mirror(dirs []string, instances *vpc.Table, set *faults.Set) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(strings.Trim(r.URL.Path, "/"), ".")
		files := holder(dirs, name)
		from, _ := instances.At(r.RemoteAddr)
		hit := func(kind faults.Kind) bool {
			return !strings.HasSuffix(name, ".sha256") && set.Hits(kind, from.Name, within(name))
		}
		corrupt, cut := hit(faults.Corrupt), hit(faults.Cut)
		if !corrupt && !cut {
			http.ServeFileFS(w, r, files, name)
			return
		}
		content, err := fs.ReadFile(files, name)
		if err != nil || len(content) == 0 {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		middle := len(content) / 2
		if corrupt {
			content[middle] ^= 1
		} else {
			content = content[:middle]
		}
		_, _ = w.Write(content)
	})
}

// holder returns the first of dirs that has the file, or else the first.
func holder(dirs []string, name string) fs.FS {
	for _, dir := range dirs {
		if _, err := fs.Stat(os.DirFS(dir), name); err == nil {
			return os.DirFS(dir)
		}
	}
	return os.DirFS(dirs[0])
}
