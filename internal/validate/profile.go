package validate

import (
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// profile checks one profile, merged over the defaults. Messages leave out its name, so that a
// mistake in the defaults is reported once.
type profile struct {
	checker
	spec.Profile
	// own is the profile as written.
	own *yamldoc.Value
}

// at returns the place of a setting: in the profile if it is there, and otherwise in the defaults.
func (p profile) at(keys ...string) *yamldoc.Value {
	own, inherited := p.own.Get(keys...), p.root.Get("defaults").Get(keys...)
	if depth(own) > depth(inherited) || depth(own) == depth(inherited) && (!own.Empty() || inherited.Empty() && own.Kind != yamldoc.Absent) {
		return own
	}
	return inherited
}

// depth is 0 for a value that the document has, -1 if it has only the value's parent, and so on.
func depth(v *yamldoc.Value) int {
	if v.Kind != yamldoc.Absent {
		return 0
	}
	return depth(v.Parent) - 1
}

// entries returns the entries of a list or a map, first the defaults' and then the profile's.
func (p profile) entries(keys ...string) []*yamldoc.Value {
	var all []*yamldoc.Value
	for _, v := range []*yamldoc.Value{p.root.Get("defaults").Get(keys...), p.own.Get(keys...)} {
		if v.Kind == yamldoc.Map {
			all = append(all, v.Children...)
		}
		all = append(all, v.Items()...)
	}
	return all
}
