package health

import (
	"context"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
)

// Runtime is the part of the container runtime that finding a container's log needs.
type Runtime interface {
	Containers(context.Context) ([]containerd.Container, error)
}

// runsOf returns the runs of a pod's containers, newest first.
func runsOf(ctx context.Context, runtime Runtime, namespace, pod string) ([]containerd.Container, error) {
	all, err := runtime.Containers(ctx)
	return slices.DeleteFunc(all, func(c containerd.Container) bool { return c.Namespace != namespace || c.Pod != pod }), err
}

// criPrefix is what the runtime puts before each line of a container's output.
var criPrefix = regexp.MustCompile(`(?m)^\S+ std(?:out|err) [FP] `)

// lastWords returns the last error in a container's log, or "" if the log can't be read.
func lastWords(v host.View, c containerd.Container) string {
	const most = 256 << 10 // enough for the usage text that follows a bad flag
	file, err := os.Open(v.Path(c.Log))
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-most, io.SeekEnd) // a shorter file is read from its start
	tail, _ := io.ReadAll(io.LimitReader(file, most))
	return lastError(criPrefix.ReplaceAllString(string(tail), ""))
}

// errorLines match the lines in which programs say why they exit, the most telling first. Each
// captures the line without its time, which would make one trouble look like many.
var errorLines = sync.OnceValue(func() (patterns []*regexp.Regexp) {
	for _, pattern := range []string{
		`^(?:Error: |containerd: |panic: |F\d{4} [^\]]*\] )(.*)`,
		`^(flag provided but not defined: .*|invalid value .* for flag .*)`,
		`"command failed" err="(.*)"`,
		`"level":"(?:fatal|panic)".*?("msg":.*?)(?:,"stacktrace".*|\}$)`,
		`level=fatal (.*)`,
		`(?:^E\d{4} [^\]]*\] |level=error |\[(?:ERROR|FATAL|PANIC)\](?:\[\d+\])? )(.*)`,
		`^(.*\S.*)`,
	} {
		patterns = append(patterns, regexp.MustCompile(pattern))
	}
	return patterns
})

func lastError(log string) string {
	lines := strings.Split(log, "\n")
	for _, pattern := range errorLines() {
		for _, line := range slices.Backward(lines) {
			if match := pattern.FindStringSubmatch(line); match != nil {
				return kube.Brief(strings.ReplaceAll(match[1], `\"`, `"`))
			}
		}
	}
	return ""
}
