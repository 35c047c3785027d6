package cgroup

import (
	"slices"
	"strings"
	"testing"
)

func TestParentOnEachKindOfMachine(t *testing.T) {
	for name, c := range map[string]struct {
		self, present string
		want          Group
	}{
		"v2": {"0::/user.slice/a.scope\n", "cgroup.controllers", Group{{Path: "/"}}},
		"hybrid": {
			"3:cpu,cpuacct:/a\n2:name=systemd:/a\n1:rdma:/\n0::/a\n", "cpu,cpuacct/a systemd/a unified/a",
			Group{{"cpu,cpuacct", "cpu,cpuacct", "/a"}, {"systemd", "name=systemd", "/a"}, {"unified", "", "/a"}},
		},
		"v1 in a container": {"1:memory:/docker/abc\n", "memory", Group{{"memory", "memory", "/"}}},
	} {
		got := parse(c.self, func(path string) bool {
			return slices.Contains(strings.Fields(c.present), strings.TrimPrefix(path, Root+"/"))
		})
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
