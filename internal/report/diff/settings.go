package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// clusterSettings compares all but the node settings.
func clusterSettings(old, next *spec.Cluster) []string {
	was, is := *old, *next
	was.Defaults, was.Profiles = is.Defaults, is.Profiles
	return settings(was, is)
}

// settings returns a line for each value that is added (+), removed (-) or changed (~), in order of path.
func settings[T spec.Cluster | spec.ProfileSpec](old, next T) (lines []string) {
	was, is := flatten(old), flatten(next)
	all := maps.Clone(was)
	maps.Copy(all, is)
	var caveats []string
	for _, path := range slices.Sorted(maps.Keys(all)) {
		before, had := was[path]
		after, has := is[path]
		if had == has && before.exact == after.exact || before.order != after.order || before.order && !reordered(before, after) {
			continue
		}
		lines = append(lines, describe(path, before, after, had, has))
		if note := caveat(path, after.exact, has); note != "" && !slices.Contains(caveats, note) {
			caveats = append(caveats, note)
		}
	}
	return append(lines, caveats...)
}

// reordered reports whether the entries that two lists share are in another order.
func reordered(before, after value) bool {
	shared := func(a, b value) []string {
		others := strings.Split(b.exact, "\n")
		return slices.DeleteFunc(strings.Split(a.exact, "\n"), func(name string) bool { return !slices.Contains(others, name) })
	}
	return !slices.Equal(shared(before, after), shared(after, before))
}

func describe(path string, before, after value, had, has bool) string {
	sign := "~"
	if !had {
		sign = "+"
	} else if !has {
		sign = "-"
	}
	switch {
	case before.order:
		return "~ " + path + ": in another order"
	case before.hidden || after.hidden:
		return fmt.Sprintf("%s %s: (not shown)", sign, path)
	case had && has && before.shown == after.shown:
		return "~ " + path + ": a secret in it changes"
	case strings.Contains(before.shown+after.shown, "\n"):
		ended := func(text string) string { return strings.TrimPrefix(strings.TrimSuffix(text, "\n")+"\n", "\n") }
		hunks := strings.SplitN(udiff.Unified("", "", ended(before.shown), ended(after.shown)), "\n", 3) // less the two headers
		return strings.ReplaceAll(strings.TrimSpace(fmt.Sprintf("%s %s:\n%s", sign, path, hunks[len(hunks)-1])), "\n", "\n    ")
	case had && has:
		return fmt.Sprintf("~ %s: %s -> %s", path, cmp.Or(before.shown, `""`), cmp.Or(after.shown, `""`))
	}
	return fmt.Sprintf("%s %s: %s", sign, path, cmp.Or(before.shown, after.shown, `""`))
}

// caveat says where a setting doesn't reach running nodes at once.
func caveat(path, value string, has bool) string {
	entry, isDevice := strings.CutSuffix(path, "].device")
	volume, inVolumes := strings.CutPrefix(entry, "disks.volumes[")
	isVolume := isDevice && inVolumes
	switch {
	case slices.Contains([]string{"nodeName", "startupTaints", "disks.instanceStore", "kubernetes.ignorePreflightErrors"}, path):
		return path + " counts only for nodes that join from now on."
	case isVolume && spec.Volume{Path: volume}.ForSystem():
		return "A volume at " + volume + " counts only for nodes that join from now on."
	case isVolume && !has:
		return "A volume that leaves the spec stays mounted until the node reboots, and keeps its data."
	case strings.HasSuffix(path, ".certificateValidityPeriod"):
		return "certificateValidityPeriod counts from each certificate's next renewal."
	case (path == "calico.enabled" || path == "argocd.enabled") && value == "false":
		return "An add-on that is turned off stays installed."
	case !has && slices.Contains([]string{"kubernetes.version", "containerd.version", "containerd.runcVersion"}, path):
		return "Without " + path + ", nodes keep the version that they have."
	case strings.HasPrefix(path, "files[/etc/systemd/"):
		return "A unit is not restarted for its files; agent rollout reboot does that."
	}
	return ""
}
