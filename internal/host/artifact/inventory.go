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

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/host"
)

// answersFile caches the output of commands such as `kubelet --version`. A new instance's disk is
// fetched block by block as it is first read, so the first start of a large program takes seconds.
const answersFile = "/usr/share/nodeboot/programs.json"

const answersFormat = 1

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

// Installed returns the version of the machine's containerd, kubeadm, kubelet or kubectl, or "".
func (p Program) Installed(ctx context.Context, v host.View) (string, error) {
	file := p.Find(v)
	if file == "" {
		return "", nil
	}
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
	kubeadm := Kubeadm("")
	installed, err := kubeadm.Installed(ctx, v)
	if err != nil {
		return nil, err
	}
	if installed == "" {
		return nil, errors.New("kubeadm is not installed")
	}
	output, err := ask(ctx, v, kubeadm.Find(v), listImages(installed))
	return strings.Fields(output), err
}

// listImages returns kubeadm's arguments. Without the version, kubeadm asks the internet for the latest.
func listImages(version string) []string {
	return []string{"config", "images", "list", "--kubernetes-version", version}
}

// ask returns a program's output, from answersFile if that is still valid.
func ask(ctx context.Context, v host.View, file string, args []string) (string, error) {
	info, err := v.Stat(file)
	if err != nil {
		return "", err
	}
	kept, ok := readAnswers(v).Answers[host.Command{Name: file, Args: args}.String()]
	if ok && kept.Size == info.Size() && kept.Modified == info.ModTime().Unix() {
		return kept.Output, nil
	}
	output, err := v.Query(ctx, v.Path(file), args...)
	return string(output), err
}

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
