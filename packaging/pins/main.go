// Command pins refreshes the agent's table of pins. It moves each project to the newest patch release
// of the minor version that the table names, and adds the checksums that the table lacks.
//
// To take a project to another minor version, write that in the table first.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/pins"
)

func main() {
	table := flag.String("table", "internal/pins/pins.json", "the file to refresh")
	dir := flag.String("mirror", "", "a directory of NAME/VERSION/FILE to read, in place of the projects' own sites")
	arches := flag.String("arch", "amd64,arm64", "the architectures")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() > 0 {
		log.Fatalf("pins takes only flags, and not %q", flag.Arg(0))
	}

	r := refresher{from: upstream{&http.Client{Timeout: 20 * time.Minute}}, arches: strings.Split(*arches, ","), log: log.Default()}
	if *dir != "" {
		r.from = mirror{os.DirFS(*dir)}
	}
	if err := r.rewrite(context.Background(), *table); err != nil {
		log.Fatalf("%v\n%s is unchanged", err, *table)
	}
}

// rewrite changes the file only if all of it could be refreshed.
func (r refresher) rewrite(ctx context.Context, file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	table := pins.Table{SHA256: map[string]string{}, KubernetesEndOfLife: map[string]string{}}
	if err := json.Unmarshal(text, &table); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if err := r.refresh(ctx, table); err != nil {
		return err
	}
	if text, err = json.MarshalIndent(table, "", "  "); err != nil {
		return err
	}
	return os.WriteFile(file, append(text, '\n'), 0o644)
}
