package validate

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

const perNode = "differs on each control plane, and kubeadm sets it; "

// component is the section of a control plane's program in the ClusterConfiguration.
type component struct{ *yamldoc.Value }

func (c checker) component(keys ...string) component {
	return component{c.clusterConfiguration().Get(keys...)}
}

// flag returns the value of the last flag with that name, which is the one that counts.
func (s component) flag(name string) *yamldoc.Value {
	for _, arg := range slices.Backward(s.Get("extraArgs").Children) {
		if strings.ReplaceAll(arg.Get("name").Text(), "_", "-") == name {
			return arg.Get("value")
		}
	}
	return s.Get("extraArgs", name)
}

// flagWords returns the values of a flag that takes a list. Repeating such a flag adds to it.
func (s component) flagWords(name string) []string {
	var all []string
	for _, arg := range s.Get("extraArgs").Children {
		if strings.ReplaceAll(arg.Get("name").Text(), "_", "-") == name {
			all = append(all, words(arg.Get("value"))...)
		}
	}
	return all
}

// refuseFlag refuses a flag if it is given and bad is true. The message starts with the flag's name.
func (c checker) refuseFlag(s component, name string, bad func(*yamldoc.Value) bool, format string, args ...any) {
	if v := s.flag(name); given(v) && bad(v) {
		c.refuse(v, "--%s %s", name, fmt.Sprintf(format, args...))
	}
}

func always(*yamldoc.Value) bool { return true }

func not(want string) func(*yamldoc.Value) bool {
	return func(v *yamldoc.Value) bool { return v.Text() != want }
}

var (
	flagName = regexp.MustCompile(`^[a-z][a-z0-9_.-]*$`)
	// fileFlag matches the names of the flags that take a file or a directory.
	fileFlag = regexp.MustCompile(`(file|config|-path|-dir|-certificate|-certificate-authority|-key|log-outputs)$`)
	// inputFlag matches those of them that take nothing but a file to read.
	inputFlag = regexp.MustCompile(`(file|config)$`)
)

// checkComponent applies the rules that all the control plane's programs share. mounted is what
// kubeadm mounts into the program's pod.
func (c checker) checkComponent(s component, mounted ...string) {
	c.checkVolumes(s)
	lacking := c.filesThatControlPlanesLack()
	for _, arg := range s.Get("extraArgs").Children {
		name := arg.Get("name")
		if !flagName.MatchString(name.Text()) {
			c.refuse(name, "%s is not a flag's name; write {name: FLAG, value: VALUE}, with no leading dashes", yamldoc.Quote(name.Text()))
		} else if fileFlag.MatchString(strings.ReplaceAll(name.Text(), "_", "-")) {
			c.checkMounted(s, name.Text(), arg.Get("value"), mounted)
			if onNode := s.hostPath(arg.Get("value").Text()); lacking[onNode] && isInput(name.Text()) {
				c.refuse(arg.Get("value"), "--%s needs %s on every control plane, and only other profiles have it; move it to defaults.files, or to each control plane's profile",
					name.Text(), yamldoc.Quote(onNode))
			}
		}
	}
	for _, name := range []string{"insecure-port", "insecure-bind-address", "port", "address", "logtostderr", "alsologtostderr", "log-dir", "log-file", "pod-eviction-timeout"} {
		c.refuseFlag(s, name, always, "was removed before Kubernetes 1.31, and the program exits if it is given; leave it out")
	}
	c.refuseFlag(s, "cloud-provider", func(v *yamldoc.Value) bool { return !v.Empty() && v.Text() != "external" }, "names a built-in provider, and Kubernetes has none any more; leave it out")
	if s.Key != "local" { // etcd spells these differently
		c.checkTLS(s.flag("tls-min-version"), s.flag("tls-cipher-suites"))
	}
}

func (c checker) checkVolumes(s component) {
	names, paths := map[string]bool{}, map[string]bool{}
	for _, volume := range s.Get("extraVolumes").Children {
		name, mountPath := volume.Get("name"), volume.Get("mountPath")
		if len(validation.IsDNS1123Label(name.Text())) > 0 || names[name.Text()] {
			c.refuse(name, "a volume needs a name of its own, of lower-case letters, digits and dashes")
		}
		if paths[path.Clean(mountPath.Text())] {
			c.refuse(mountPath, "another volume is mounted here")
		}
		names[name.Text()], paths[path.Clean(mountPath.Text())] = true, true
		for _, v := range []*yamldoc.Value{volume.Get("hostPath"), mountPath} {
			if !path.IsAbs(v.Text()) {
				c.refuse(v, "%s must be an absolute path", v.Key)
			}
		}
		c.checkChoice(volume.Get("pathType"), "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice")
	}
}

// checkMounted refuses a flag that names a file of the node which the program's pod can't see.
func (c checker) checkMounted(s component, flag string, value *yamldoc.Value, mounted []string) {
	for _, name := range words(value) {
		if isInput(flag) && name != "" && !path.IsAbs(name) {
			c.refuse(value, "--%s names %s, and the program runs in a pod; give the file's absolute path in that pod", flag, yamldoc.Quote(name))
		}
		volume := s.volumeAt(name)
		switch {
		case !path.IsAbs(name) || within(name, "/dev") || flag == "cert-dir":
		case flag == "flex-volume-plugin-dir": // older kubeadms mount it, and the program runs without it
		case volume != nil && flag == "audit-log-path" && isTrue(volume.Get("readOnly")):
			c.refuse(value, "--%s is on the read-only volume of line %d; set readOnly: false there", flag, volume.Line)
		case volume != nil || slices.ContainsFunc(mounted, func(dir string) bool { return within(name, dir) }):
		case s.Key == "local":
			c.refuse(value, "--%s names %s, which etcd's pod doesn't mount; use a path under %s", flag, yamldoc.Quote(name), yamldoc.OneOf(mounted))
		default:
			c.refuse(value, "--%s names %s, which this program's pod doesn't mount; add its directory to %s.extraVolumes", flag, yamldoc.Quote(name), s.Key)
		}
	}
}

func isInput(flag string) bool {
	return inputFlag.MatchString(flag) && strings.ReplaceAll(flag, "_", "-") != "runtime-config"
}

// filesThatControlPlanesLack returns the paths that some profile's files have, and some control plane's don't.
func (c checker) filesThatControlPlanesLack() map[string]bool {
	controlPlanes, having := 0, map[string]int{}
	for _, p := range c.cluster.Profiles {
		n := 0
		if p.Role == spec.ControlPlane {
			n = 1
		}
		controlPlanes += n
		for _, f := range p.Files {
			having[f.Path] += n
		}
	}
	for _, f := range c.cluster.Defaults.Files {
		delete(having, f.Path)
	}
	lacking := map[string]bool{}
	for name, n := range having {
		lacking[name] = n < controlPlanes
	}
	return lacking
}

// hostPath returns where a path in the pod is on the node. kubeadm's own volumes keep their paths.
func (s component) hostPath(name string) string {
	volume := s.volumeAt(name)
	if volume == nil {
		return name
	}
	return path.Join(volume.Get("hostPath").Text(), strings.TrimPrefix(path.Clean(name), path.Clean(volume.Get("mountPath").Text())))
}

// volumeAt returns the entry of extraVolumes that holds a path in the pod, or nil.
func (s component) volumeAt(name string) (found *yamldoc.Value) {
	for _, volume := range s.Get("extraVolumes").Children {
		if dir := volume.Get("mountPath").Text(); within(name, dir) && (found == nil || within(dir, found.Get("mountPath").Text())) {
			found = volume
		}
	}
	return found
}

// within is spec.Within for paths as the user typed them. It is false if either is relative.
func within(name, dir string) bool {
	return path.IsAbs(name) && path.IsAbs(dir) && spec.Within(path.Clean(name), path.Clean(dir))
}
