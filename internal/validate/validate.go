// Package validate judges a spec as a node would, without a machine: it renders every profile, and
// refuses settings that a node would ignore or that would break it.
//
// Package spec holds the rules that make a spec readable. A spec that breaks only the rules here
// may be in force already, since an earlier release accepted it, so [Open] still returns it.
package validate

import (
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// Checking takes time for each profile, and for the defaults again in each.
const (
	maxProfiles = 1000
	// maxInherited limits the number of profiles times the size of the defaults, as weight counts it.
	maxInherited = 1_000_000
)

// Spec reads a new spec, and holds it to every rule. The name stands for the text in messages.
// The error is a [*spec.Invalid].
func Spec(name string, text []byte) (*spec.Cluster, error) { return spec.Parse(name, text, check) }

// Open reads a spec that is already in force. It is [spec.Open], with this package's rules in violations.
func Open(name string, text []byte) (c *spec.Cluster, violations, err error) {
	return spec.Open(name, text, check)
}

// checker is one run of the rules over one spec.
type checker struct {
	reader  *yamldoc.Reader
	root    *yamldoc.Value
	cluster *spec.Cluster
}

func check(r *yamldoc.Reader, root *yamldoc.Value, cluster *spec.Cluster) {
	c := checker{r, root, cluster}
	switch count := len(cluster.Profiles); {
	case count > maxProfiles:
		c.refuse(root.Get("profiles"), "over the limit of %d profiles", maxProfiles)
		return
	case count*weight(root.Get("defaults")) > maxInherited:
		c.refuse(root.Get("defaults"), "over the limit of %d values, counted once for each of the %d profiles", maxInherited, count)
		return
	}
	c.checkMatches()
	c.checkClusterConfiguration()
	c.checkIRSA()
	c.checkKubeProxy()
	c.checkSeeds()
	c.checkArgoCDInUse()
	c.checkURLCredentials()
	for _, name := range cluster.ProfileNames() {
		merged, _ := cluster.Profile(name) // it fails only for an unknown name
		p := profile{c, merged, root.Get("profiles", name)}
		p.checkLabels()
		p.checkTaints()
		p.checkDisks()
		p.checkSysctls()
		p.checkKubelet()
		p.checkContainerd()
		p.checkKubeletCredentials()
		p.checkRegistryCredentials()
		p.checkFiles(p.render())
	}
}

// weight counts the values in v, with one more for each 64 bytes of text.
func weight(v *yamldoc.Value) int {
	n := 1 + len(v.Text())/64
	for _, child := range v.Children {
		n += weight(child)
	}
	return n
}

// refuse reports a problem that stops [Spec], and that [Open] lists among the violations.
func (c checker) refuse(at *yamldoc.Value, format string, args ...any) {
	c.reader.ReportTolerable(at, format, args...)
}

// checkMatches refuses a match that can never be the only one to fit an instance.
func (c checker) checkMatches() {
	profiles := c.root.Get("profiles").Children
	for _, narrow := range profiles {
		for _, wide := range profiles {
			if wide != narrow && spec.MatchCovers(c.cluster.Profiles[wide.Key].Match, c.cluster.Profiles[narrow.Key].Match) {
				c.refuse(narrow.Get("match"), "every instance that fits this match also fits that of the profile %s on line %d, "+
					"and a node with two matches fails; narrow that one, or use the tag %s", wide.Key, wide.Get("match").Line, spec.ProfileTag)
				break
			}
		}
	}
}
