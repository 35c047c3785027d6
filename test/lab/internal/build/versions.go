package build

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

// The pins of the previous release of the agent. LAB_CONTAINERD and LAB_RUNC can add two of them
// to the mirror, and LAB_PREVIOUS all.
const (
	previousKubernetes = "1.34.3"
	previousContainerd = "2.3.7"
	previousRunc       = "1.4.1"
	previousCNIPlugins = "1.9.1"
)

var (
	// packagedKubernetes comes from conda-forge, which lacks compiledKubernetes and the pinned version.
	packagedKubernetes = []string{"1.31.4", "1.32.3", "1.33.4", "1.34.0", "1.34.3"}
	compiledKubernetes = []string{"1.35.12", "1.37.2"}

	// etcdFloors has, by minor version, the release that the agent takes etcd to before it leaves
	// that minor. It repeats the agent's revision.EtcdFloor.
	etcdFloors = map[string]string{"3.5": "3.5.32", "3.6": "3.6.11"}
)

// Versions are what the environment asks the lab to have.
type Versions struct {
	// Kubernetes is never empty. The first is baked, and the others are only served.
	Kubernetes []string
	// ForSpecs is the version of Kubernetes for a spec that names none. It is empty unless the
	// environment names one, so that the default lab tests the agent's own default.
	ForSpecs string
	// These are served beside the versions that are baked.
	Containerd, Runc, CNIPlugins []string
	// Arm64 asks for what an arm64 worker needs, in the baked versions.
	Arm64 bool
}

// AskedVersions reads LAB_KUBERNETES, LAB_CONTAINERD, LAB_RUNC, LAB_PREVIOUS and LAB_ARM64.
func AskedVersions(checkout string) (v Versions, err error) {
	pinned, err := readPins(checkout)
	if err != nil {
		return v, err
	}
	v.Arm64 = os.Getenv("LAB_ARM64") != ""
	containerdVersion, runcVersion := pinned.number("containerd"), pinned.number("runc")
	if v.Kubernetes, err = versionList("LAB_KUBERNETES", pinned.knownKubernetes()); err != nil {
		return v, err
	}
	if len(v.Kubernetes) > 0 {
		v.ForSpecs = v.Kubernetes[0]
	} else {
		v.Kubernetes = []string{pinned.number("kubernetes")}
	}
	if v.Containerd, err = versionList("LAB_CONTAINERD", []string{previousContainerd, containerdVersion}); err != nil {
		return v, err
	}
	if v.Runc, err = versionList("LAB_RUNC", []string{previousRunc, runcVersion}); err != nil {
		return v, err
	}
	switch setting := os.Getenv("LAB_PREVIOUS"); setting {
	case "":
	case "1":
		if !slices.Contains(v.Kubernetes, previousKubernetes) {
			v.Kubernetes = append(v.Kubernetes, previousKubernetes)
		}
		v.Containerd, v.Runc, v.CNIPlugins = []string{previousContainerd}, []string{previousRunc}, []string{previousCNIPlugins}
	default:
		return v, fmt.Errorf(`LAB_PREVIOUS is %q; it may be "1" or empty`, setting)
	}
	v.Containerd = slices.DeleteFunc(v.Containerd, func(version string) bool { return version == containerdVersion })
	v.Runc = slices.DeleteFunc(v.Runc, func(version string) bool { return version == runcVersion })
	return v, nil
}

func (p pins) knownKubernetes() []string {
	known := slices.Concat(packagedKubernetes, compiledKubernetes, []string{p.number("kubernetes")})
	slices.Sort(known)
	return slices.Compact(known)
}

// versionList returns the versions in a variable, which commas separate, each once and without a v.
func versionList(variable string, known []string) ([]string, error) {
	setting := os.Getenv(variable)
	if setting == "" {
		return nil, nil
	}
	var versions []string
	for item := range strings.SplitSeq(setting, ",") {
		version := strings.TrimPrefix(strings.TrimSpace(item), "v")
		if !slices.Contains(known, version) {
			return nil, fmt.Errorf("%s names %q; the lab has %s", variable, item, strings.Join(known, ", "))
		}
		if !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	return versions, nil
}

// floorsBetween returns the releases that etcd passes on its way from the oldest of these versions to the newest.
func floorsBetween(etcdVersions []string) []string {
	var minors, floors []string
	for _, version := range etcdVersions {
		minors = append(minors, version[:strings.LastIndex(version, ".")])
	}
	slices.SortFunc(minors, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	minors = slices.Compact(minors)
	for _, minor := range minors[:len(minors)-1] {
		if floor := etcdFloors[minor]; floor != "" {
			floors = append(floors, floor)
		}
	}
	return floors
}
