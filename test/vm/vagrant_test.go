//go:build vm

package vm

import "testing"

// Without VirtualBox, this is as far as Vagrant goes.
func TestVagrantfileIsValid(t *testing.T) {
	install(t, "vagrant", "vagrant")
	run(t, "env", "VAGRANT_CWD=../vagrant", "VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_HOME="+t.TempDir(), "VAGRANT_DOTFILE_PATH="+t.TempDir(),
		"vagrant", "validate", "--ignore-provider")
}
