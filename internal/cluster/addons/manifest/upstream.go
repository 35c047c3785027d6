package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// Upstream is a manifest from an add-on's makers, while the agent edits it.
//
// When an edit looks for a part that isn't there, Upstream notes the mismatch and gives the edit a
// blank to work on. Err then reports all the mismatches together.
type Upstream struct {
	// Name stands for the manifest in messages.
	Name    string
	Objects []Object

	mismatches []string
}

// Expect notes a mismatch unless holds is true.
func (u *Upstream) Expect(holds bool, format string, args ...any) {
	if !holds {
		u.mismatches = append(u.mismatches, fmt.Sprintf(format, args...))
	}
}

// Object returns the object of that kind and name.
func (u *Upstream) Object(kind, name string) Object {
	i := slices.IndexFunc(u.Objects, func(o Object) bool { return o.GetKind() == kind && o.GetName() == name })
	u.Expect(i >= 0, "it has no %s %s", kind, name)
	if i < 0 {
		return New("", kind, "", name)
	}
	return u.Objects[i]
}

// Container returns the container that is named after its workload.
func (u *Upstream) Container(workload Object) Fields {
	found := Named(workload.Pod(), "containers", workload.GetName())
	u.Expect(found != nil, "%s has no container %s", workload, workload.GetName())
	if found == nil {
		return Fields{}
	}
	return found
}

// Err reports the mismatches so far. Its hint names the versions that the agent knows.
func (u *Upstream) Err(known fmt.Stringer) error {
	if len(u.mismatches) == 0 {
		return nil
	}
	return fault.Fail("%s is not laid out as the agent expects: %s", u.Name, strings.Join(u.mismatches, "; ")).
		Hint("use %s, or a newer agent", known)
}
