package host

import "slices"

// Change is one way in which the machine, or the cluster, differs from what is wanted.
type Change struct {
	// Summary says what an apply would do, in a few words: "write /etc/hosts".
	Summary string
	// Diff is a unified diff for `agent plan`, where there is one. It is never stored.
	Diff string
	// Restarts names the running program that the change restarts, if pods depend on it: "kubelet".
	Restarts string
	// NewDefault marks a change that brings a newer agent's defaults. Its restart waits for a turn, even at boot.
	NewDefault bool
	// SameContent marks a change to a file that leaves its content alone, so that nothing must reread it.
	SameContent bool
	// Initial marks the first creation of something. That is not a repair, so report mode allows it.
	Initial bool
}

// Disruptive reports whether the change restarts something which pods depend on.
func (c Change) Disruptive() bool { return c.Restarts != "" }

// RestartsOthers reports whether some change restarts a program that isn't among the permitted.
func RestartsOthers(changes []Change, permitted []string) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return c.Disruptive() && !slices.Contains(permitted, c.Restarts) })
}
