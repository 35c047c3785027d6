package artifact

import (
	"context"
	"encoding/json"
	"os"
	"sync"

	"github.com/nodeboot/nodeboot/internal/host"
)

// answersFile caches the output of commands such as `kubelet --version`. A new instance's disk is
// fetched block by block as it is first read, so the first start of a large program takes seconds.
const answersFile = "/usr/share/nodeboot/programs.json"

const answersFormat = 1

// recentAnswers holds what programs have printed for this process, by command line. It serves those that
// answersFile lacks, or that have changed since it was written. Checks ask for versions every few seconds.
var recentAnswers sync.Map

type recentAnswer struct {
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
	value, _ := recentAnswers.Load(command)
	if last, ok := value.(recentAnswer); ok && os.SameFile(last.file, info) && last.file.Size() == info.Size() && last.file.ModTime().Equal(info.ModTime()) {
		return last.output, nil
	}
	output, err := v.Query(ctx, v.Path(file), args...)
	if err == nil {
		recentAnswers.Store(command, recentAnswer{info, string(output)})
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
