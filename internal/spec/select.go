package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// ProfileTag is the EC2 tag that names an instance's profile.
const ProfileTag = "nodeboot:profile"

// Select finds an instance's profile: from its tag, else from a profile's
// match, else fallback, which is what the instance's own file says.
//
// If none applies, the error is a wait, since tags can arrive late and the spec
// can gain a profile. If two apply it is a failure, so that no role is guessed.
func (c *Cluster) Select(tags map[string]string, fallback string) (Profile, error) {
	switch named := profileTags(tags); {
	case len(named) > 1:
		return Profile{}, fault.Fail("this instance has the tag %s in several spellings, naming %s and %s", ProfileTag, yamldoc.Quote(named[0]), yamldoc.Quote(named[1])).
			Hint("remove all but one of those tags")
	case len(named) == 1:
		return c.profileNamed(named[0], "the tag "+ProfileTag)
	}

	var matched []string
	for _, name := range c.ProfileNames() {
		if matchesAll(c.Profiles[name].Match, tags) {
			matched = append(matched, name)
		}
	}
	switch {
	case len(matched) == 1:
		return c.Profile(matched[0])
	case len(matched) > 1:
		return Profile{}, fault.Fail("this instance's tags match the profiles %s", strings.Join(matched, " and ")).
			Hint("narrow their match patterns, or tag the instance %s=NAME", ProfileTag)
	case fold(fallback) != "":
		return c.profileNamed(fold(fallback), "the profile in /etc/nodeboot/agent.yaml")
	}
	return Profile{}, fault.Wait("no profile for this instance: it has no tag %s, and no profile's match fits its tags%s", ProfileTag, c.nearMiss(tags)).
		Hint("tag the instance %s=NAME, or correct its tags or the profile's match", ProfileTag)
}

// fold drops letter case and surrounding spaces, which people add to tags by accident.
func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// profileTags returns the different values that the profile tag has, folded.
func profileTags(tags map[string]string) []string {
	var named []string
	for key, name := range tags {
		if fold(key) == ProfileTag && fold(name) != "" {
			named = append(named, fold(name))
		}
	}
	slices.Sort(named)
	return slices.Compact(named)
}

// profileNamed can ignore letter case because no two names differ only by it.
func (c *Cluster) profileNamed(folded, source string) (Profile, error) {
	for name := range c.Profiles {
		if fold(name) == folded {
			return c.Profile(name)
		}
	}
	return Profile{}, fault.Wait("%s", c.noSuchProfile(folded)).Hint("correct %s, or publish a spec with that profile", source)
}

func matchesAll(patterns, tags map[string]string) bool {
	for key, pattern := range patterns {
		if text, ok := tags[key]; !ok || !matches(pattern, text) {
			return false
		}
	}
	return len(patterns) > 0
}

// MatchCovers reports whether every instance that fits the match narrow also fits wide.
func MatchCovers(wide, narrow map[string]string) bool {
	for key, pattern := range wide {
		if other, ok := narrow[key]; !ok || !matchesWith(pattern, other, `[^*]`) { // a ? can't stand for a *
			return false
		}
	}
	return len(wide) > 0
}

// matches takes wildcards as EC2's filters do. Unlike path.Match's, they cross slashes.
func matches(pattern, text string) bool { return matchesWith(pattern, text, ".") }

// matchesWith is matches with the regular expression that a ? stands for.
func matchesWith(pattern, text, anyCharacter string) bool {
	wildcard := strings.IndexAny(pattern, "*?")
	if wildcard < 0 {
		return pattern == text
	}
	if !strings.HasPrefix(text, pattern[:wildcard]) {
		return false
	}
	expression := strings.NewReplacer(`\*`, ".*", `\?`, anyCharacter).Replace(regexp.QuoteMeta(pattern))
	ok, err := regexp.MatchString("(?s)^"+expression+"$", text)
	return ok && err == nil
}

// nearMiss describes a tag that was probably meant to give a profile, or is "".
func (c *Cluster) nearMiss(tags map[string]string) string {
	keys := slices.Sorted(maps.Keys(tags))
	for _, key := range keys {
		if key != ProfileTag && yamldoc.Nearest(key, []string{ProfileTag}) != "" {
			return fmt.Sprintf("; the tag %s is close to %s", yamldoc.Quote(key), ProfileTag)
		}
	}
	// A difference of case or spaces alone is the likelier mistake, so look for it first.
	for _, near := range []func(pattern, text string) bool{
		func(pattern, text string) bool { return matches(fold(pattern), fold(text)) },
		func(pattern, text string) bool { return yamldoc.Nearest(text, []string{pattern}) != "" },
	} {
		for _, name := range c.ProfileNames() {
			match := c.Profiles[name].Match
			for _, wanted := range slices.Sorted(maps.Keys(match)) {
				if text, ok := tags[wanted]; ok && matches(match[wanted], text) {
					continue
				}
				for _, key := range keys {
					if fold(key) == fold(wanted) && near(match[wanted], tags[key]) {
						return fmt.Sprintf("; the tag %s=%s is close to %s=%s of the profile %s",
							yamldoc.Quote(key), yamldoc.Quote(tags[key]), yamldoc.Quote(wanted), yamldoc.Quote(match[wanted]), name)
					}
				}
			}
		}
	}
	return ""
}
