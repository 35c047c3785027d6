//go:build vm

package vm

import (
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// Without VirtualBox, this is as far as Vagrant goes.
func TestVagrantfileIsValid(t *testing.T) {
	lab.Install(t, "vagrant", "vagrant")
	run(t, "env", "VAGRANT_CWD=../vagrant", "VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_HOME="+t.TempDir(), "VAGRANT_DOTFILE_PATH="+t.TempDir(),
		"vagrant", "validate", "--ignore-provider")
}
