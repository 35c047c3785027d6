package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/host"
)

// answersFile caches the output of commands such as `kubelet --version`. A new instance's disk is
// fetched block by block as it is first read, so the first start of a large program takes seconds.
const answersFile = "/usr/share/nodeboot/programs.json"

const answersFormat = 1

// heard holds the answers that this process has had, by command line, for programs that answersFile
// lacks or has outlived. Checks ask for versions every few seconds.
var heard sync.Map

type heardAnswer struct {
	file   os.FileInfo
	output string
}

type answers struct {
	Format int `json:"format"`
	// Answers is keyed by command line.
	Answers map[string]answer `json:"answers"`
}

// answer is what a program printed. It is valid while the program's file has this size and modification time.
type answer struct {
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	Output   string `json:"output"`
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Inventory is the versions that a machine holds, such as "v1.34.3", or "" for none.
type Inventory struct {
	Kubernetes, Containerd string
}

// Inspect returns the machine's inventory. A program that doesn't run counts as missing.
func Inspect(ctx context.Context, v host.View) Inventory {
	var held Inventory
	held.Kubernetes, _ = Kubeadm("").Installed(ctx, v)
	held.Containerd, _ = Containerd().Installed(ctx, v)
	return held
}

// NewestBaked returns the newest version of a manifest that the machine image holds, or "".
func NewestBaked(v host.View, name string) (found string) {
	entries, _ := v.ReadDir(path.Join(manifestDir, name)) // a stock image has none
	var best *version.Version
	for _, entry := range entries {
		parsed, err := version.ParseGeneric(strings.TrimPrefix(entry.Name(), "release-"))
		if err == nil && (best == nil || best.LessThan(parsed)) {
			best, found = parsed, entry.Name()
		}
	}
	return found
}

// Find returns the path of the program that systemd would run by this name, or "".
func Find(v host.View, name string) string {
	for _, dir := range []string{"/usr/local/sbin", binDir, "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if v.Exists(path.Join(dir, name)) {
			return path.Join(dir, name)
		}
	}
	return ""
}

// Find returns where the program is, whoever installed it, or "".
func (p Program) Find(v host.View) string {
	switch {
	case path.Dir(p.Path) == binDir:
		return Find(v, p.Name())
	case v.Exists(p.Path):
		return p.Path
	}
	return ""
}

// Destination returns where the program must go to be the one that runs. That is never a package's
// file in /usr/bin: its own place comes earlier in the search path.
func (p Program) Destination(v host.View) string {
	if found := p.Find(v); path.Dir(found) == "/usr/local/sbin" {
		return found
	}
	return p.Path
}

// Installed returns the version of the machine's containerd, runc, kubeadm, kubelet or kubectl, or "".
func (p Program) Installed(ctx context.Context, v host.View) (string, error) {
	file := p.Find(v)
	if file == "" {
		return "", nil
	}
	return p.VersionAt(ctx, v, file)
}

// VersionAt returns the version of a copy of the program, such as "v1.34.3".
func (p Program) VersionAt(ctx context.Context, v host.View, file string) (string, error) {
	output, err := ask(ctx, v, file, p.versionArgs)
	if err != nil {
		return "", err
	}
	number := versionPattern.FindString(output)
	if number == "" {
		return "", fmt.Errorf("%s printed no version: %.80q", file, output)
	}
	return "v" + number, nil
}

// KubeadmImages returns the images that the installed kubeadm uses unless told otherwise.
func KubeadmImages(ctx context.Context, v host.View) ([]string, error) {
	return KubeadmImagesAt(ctx, v, Kubeadm("").Find(v))
}

// KubeadmImagesAt is [KubeadmImages] for the kubeadm at a path.
func KubeadmImagesAt(ctx context.Context, v host.View, kubeadm string) ([]string, error) {
	if kubeadm == "" {
		return nil, errors.New("kubeadm is not installed")
	}
	version, err := Kubeadm("").VersionAt(ctx, v, kubeadm)
	if err != nil {
		return nil, err
	}
	output, err := ask(ctx, v, kubeadm, listImages(version))
	return strings.Fields(output), err
}

// listImages returns kubeadm's arguments. Without the version, kubeadm asks the internet for the latest.
func listImages(version string) []string {
	return []string{"config", "images", "list", "--kubernetes-version", version}
}

// ask returns a program's output, without running it if it hasn't changed since it last answered.
func ask(ctx context.Context, v host.View, file string, args []string) (string, error) {
	info, err := v.Stat(file)
	if err != nil {
		return "", err
	}
	kept, ok := readAnswers(v).Answers[host.Command{Name: file, Args: args}.String()]
	if ok && kept.Size == info.Size() && kept.Modified == info.ModTime().Unix() {
		return kept.Output, nil
	}
	command := host.Command{Name: v.Path(file), Args: args}.String()
	value, _ := heard.Load(command)
	if last, ok := value.(heardAnswer); ok && os.SameFile(last.file, info) && last.file.Size() == info.Size() && last.file.ModTime().Equal(info.ModTime()) {
		return last.output, nil
	}
	output, err := v.Query(ctx, v.Path(file), args...)
	if err == nil {
		heard.Store(command, heardAnswer{info, string(output)})
	}
	return string(output), err
}

// ForgetRecord removes what [Record] returned. A program that is about to be replaced might be followed by
// one of the same size and time.
func ForgetRecord(m *host.Machine) error { return m.Remove(answersFile) }

// readAnswers treats a missing or damaged file as empty, since the programs can be run again.
func readAnswers(v host.View) answers {
	var kept answers
	data, err := v.ReadFile(answersFile)
	if err != nil || json.Unmarshal(data, &kept) != nil || kept.Format != answersFormat {
		return answers{}
	}
	return kept
}

// Record runs the commands that Installed and KubeadmImages need, and returns the file that caches
// their output.
func Record(ctx context.Context, v host.View) (host.File, error) {
	record := answers{Format: answersFormat, Answers: map[string]answer{}}
	note := func(file string, args []string) (output string, err error) {
		var info os.FileInfo
		if info, err = v.Stat(file); err == nil {
			output, err = ask(ctx, v, file, args)
		}
		if err == nil {
			record.Answers[host.Command{Name: file, Args: args}.String()] = answer{info.Size(), info.ModTime().Unix(), output}
		}
		return output, err
	}
	for _, p := range []Program{Containerd(), Kubeadm(""), Kubelet(""), Kubectl("")} {
		file := p.Find(v)
		if file == "" {
			continue
		}
		output, err := note(file, p.versionArgs)
		if err == nil && p.Name() == "kubeadm" {
			_, err = note(file, listImages("v"+versionPattern.FindString(output)))
		}
		if err != nil {
			return host.File{}, err
		}
	}
	data, err := json.MarshalIndent(record, "", "  ")
	return host.File{Path: answersFile, Data: append(data, '\n')}, err
}
