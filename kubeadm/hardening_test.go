package kubeadm

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"
)

func finished(t *testing.T, pod corev1.Pod, hardened bool) (result corev1.Pod) {
	t.Helper()
	manifest, err := yaml.Marshal(pod)
	if err == nil {
		manifest, err = Finish(manifest, &v1beta4.ClusterConfiguration{}, hardened)
	}
	if err == nil {
		err = yaml.Unmarshal(manifest, &result)
	}
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func apiServerPod(version string, flags ...string) corev1.Pod {
	return corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: string(APIServer), Image: "registry.k8s.io/kube-apiserver:" + version, Command: flags},
	}}}
}

func TestHardeningGivesWayToTheUsersOwnSettings(t *testing.T) {
	const (
		caps      = "audit-log-maxage audit-log-maxbackup audit-log-maxsize audit-log-compress"
		audit     = "audit-policy-file audit-log-path " + caps
		anonymous = "authentication-config"
	)
	for name, c := range map[string]struct{ version, given, added string }{
		"the defaults":              {"v1.36.8", "", audit + " " + anonymous},
		"the first that can limit":  {"v1.32.0", "", audit + " " + anonymous},
		"too old to limit":          {"v1.31.4", "", audit},
		"an image of no version":    {"latest", "", audit},
		"an own policy":             {"v1.36.8", "--audit-policy-file=/a", anonymous},
		"an own policy, two words":  {"v1.36.8", "--audit_policy_file /a", anonymous},
		"no log":                    {"v1.36.8", "--audit-log-path=", "audit-policy-file " + caps + " " + anonymous},
		"OIDC":                      {"v1.36.8", "--oidc-issuer-url=https://a", audit},
		"own authentication":        {"v1.36.8", "--authentication-config=/a", audit},
		"anonymous requests wanted": {"v1.36.8", "--anonymous-auth=true", audit},
		"the gate off":              {"v1.33.4", "--feature-gates=A=true,AnonymousAuthConfigurableEndpoints=false", audit},
		"an emulated version":       {"v1.33.4", "--emulated-version=1.31", audit},
	} {
		t.Run(name, func(t *testing.T) {
			given := strings.Fields(c.given)
			pod := finished(t, apiServerPod(c.version, given...), true)

			var added []string
			for _, flag := range pod.Spec.Containers[0].Command[len(given):] {
				name, _, _ := strings.Cut(flag, "=")
				added = append(added, name[2:])
			}
			if diff := cmp.Diff(strings.Fields(c.added), added); diff != "" {
				t.Error(diff)
			}

			mounted := func(dir string) bool {
				return slices.ContainsFunc(pod.Spec.Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == dir })
			}
			if !mounted(HardeningDir) || mounted(auditLogDir) != slices.Contains(added, "audit-log-path") {
				t.Errorf("mounts: %v", pod.Spec.Containers[0].VolumeMounts)
			}
			if diff := cmp.Diff(pod, finished(t, pod, true)); diff != "" {
				t.Errorf("a second time: %s", diff)
			}
		})
	}
}

func TestHardeningLeavesAPodThatCanStart(t *testing.T) {
	mounting := apiServerPod("v1.36.8")
	mounting.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "own", MountPath: auditLogDir + "/"}}
	if mounts := finished(t, mounting, true).Spec.Containers[0].VolumeMounts; len(mounts) != 2 {
		t.Errorf("with the user's mount at the log's directory: %v", mounts)
	}

	rootless := apiServerPod("v1.36.8")
	rootless.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1001))}
	if command := finished(t, rootless, true).Spec.Containers[0].Command; !slices.Equal(command, []string{authenticationFlag}) {
		t.Errorf("a rootless API server gets %q", command)
	}

	if command := finished(t, apiServerPod("v1.36.8"), false).Spec.Containers[0].Command; len(command) > 0 {
		t.Errorf("an adopted cluster's API server gets %q", command)
	}
}

func TestAuditPolicyRecordsNoBody(t *testing.T) {
	var policy struct{ Rules []struct{ Level string } }
	if err := yaml.Unmarshal(AuditPolicy(), &policy); err != nil || len(policy.Rules) == 0 {
		t.Fatalf("%v, %v", policy, err)
	}
	for _, rule := range policy.Rules {
		if rule.Level != "None" && rule.Level != "Metadata" {
			t.Errorf("a rule has the level %q", rule.Level)
		}
	}
}
