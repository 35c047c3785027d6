package build

import (
	"bytes"
	"fmt"
	"log"
	"os/exec"
	"time"
)

// meterInterval is the least time between two lines of one meter.
const meterInterval = 15 * time.Second

// A meter says how far a build is. It reads the output of go build -v, which has a line for each
// package that it starts to compile.
type meter struct {
	log   *log.Logger
	name  string
	total int

	output bytes.Buffer
	count  int
	shown  time.Time
}

func (m *meter) run(cmd *exec.Cmd) error {
	m.output.Reset()
	m.shown = time.Now()
	cmd.Stdout, cmd.Stderr = m, m
	if err := cmd.Run(); err != nil {
		// Packages go on being listed after an error. Only the lines of errors have spaces.
		var problems []byte
		for line := range bytes.Lines(m.output.Bytes()) {
			if bytes.ContainsRune(line, ' ') {
				problems = append(problems, line...)
			}
		}
		return fmt.Errorf("go build in %s: %w\n%s", cmd.Dir, err, tail(string(problems)))
	}
	return nil
}

func (m *meter) Write(p []byte) (int, error) {
	m.count += bytes.Count(p, []byte("\n"))
	if time.Since(m.shown) >= meterInterval {
		m.shown = time.Now()
		m.log.Printf("compiling %s: %d of %d packages", m.name, min(m.count, m.total), m.total)
	}
	return m.output.Write(p)
}
