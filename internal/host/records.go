package host

import (
	"fmt"
	"path"
)

// Records writes the agent's own files under StateDir, and nothing else. It is for work that must
// note its progress without waiting for the machine's lock, such as a drain.
type Records struct{ machine *Machine }

// Records returns the writer of the agent's own files.
func (m *Machine) Records() Records { return Records{m} }

// Write is Machine.Write for one file in StateDir.
func (r Records) Write(file File) error {
	if path.Dir(file.Path) != StateDir {
		return fmt.Errorf("%s is not one of the agent's records", file.Path)
	}
	return r.machine.Write(file)
}
