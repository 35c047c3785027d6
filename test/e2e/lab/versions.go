package lab

import (
	"strings"
	"testing"
)

// Versions that the mirror has on request, beside those that are baked. They are also the ones
// that the released agent installs.
const (
	OtherContainerd = "2.3.7"
	OtherRunc       = "1.4.1"
)

// UseKubernetes chooses the versions of the labs that the test starts from now on. The first is baked,
// and is added to a spec that names none. The mirror and the registry serve the others.
func UseKubernetes(t testing.TB, baked string, others ...string) {
	t.Setenv("LAB_KUBERNETES", strings.Join(append([]string{baked}, others...), ","))
}

// ServeOtherContainerd puts OtherContainerd on the mirror of the labs that the test starts from now on.
func ServeOtherContainerd(t testing.TB) { t.Setenv("LAB_CONTAINERD", OtherContainerd) }

// ServeOtherRunc puts OtherRunc on the mirror of the labs that the test starts from now on.
func ServeOtherRunc(t testing.TB) { t.Setenv("LAB_RUNC", OtherRunc) }
