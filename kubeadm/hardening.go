package kubeadm

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The files that [Finish] gives the API server.
const (
	// HardeningDir is mounted whole, so that the pod sees a file that is replaced by a rename.
	HardeningDir       = Dir + "/nodeboot/apiserver"
	AuditPolicyFile    = HardeningDir + "/audit-policy.yaml"
	AuthenticationFile = HardeningDir + "/authentication.yaml"

	auditLogDir = "/var/log/kubernetes/audit"
	AuditLog    = auditLogDir + "/audit.log"
)

// cipherSuites are those of TLS 1.2 that have forward secrecy and authenticated encryption. Those of
// TLS 1.3 all do, and can't be chosen.
func cipherSuites() []string {
	return []string{
		"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
		"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
		"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
	}
}

// auditFlags cap the log, which shares a disk with etcd, at the least that the CIS benchmark accepts.
// Compressed, the ten old files take about as much room as the current one.
func auditFlags() []string {
	return []string{
		"--audit-policy-file=" + AuditPolicyFile, "--audit-log-path=" + AuditLog,
		"--audit-log-maxage=30", "--audit-log-maxbackup=10", "--audit-log-maxsize=100", "--audit-log-compress=true",
	}
}

// AuditPolicy returns the content of [AuditPolicyFile]. No rule goes beyond Metadata, since bodies of many
// kinds hold secrets.
func AuditPolicy() []byte {
	return fmt.Appendf(nil, `# Written by nodeboot. Unless the spec names an audit policy, the API server gets:
#   %s
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    nonResourceURLs: ["/healthz*", "/livez*", "/readyz*"]
  - level: None
    verbs: [get, update]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: None
    verbs: [create, patch]
    resources: [{group: "", resources: [events]}, {group: events.k8s.io, resources: [events]}]
  - level: Metadata
`, strings.Join(auditFlags(), "\n#   "))
}

const authenticationFlag = "--authentication-config=" + AuthenticationFile

// Authentication returns the content of [AuthenticationFile]. Every version that can limit anonymous
// requests reads v1beta1, so neither an upgrade nor going back from one changes the file.
func Authentication() []byte {
	return []byte(`# Written by nodeboot. From Kubernetes 1.32, unless the spec has its own authentication, the API server gets:
#   ` + authenticationFlag + `
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
anonymous:
  enabled: true
  conditions:
    - path: /healthz
    - path: /livez
    - path: /readyz
    - path: /api/v1/namespaces/kube-public/configmaps/cluster-info
    # RBAC refuses these two, unless somebody has opened them.
    - path: /.well-known/openid-configuration
    - path: /openid/v1/jwks
`)
}

// harden gives the API server's pod an audit log and a limit on anonymous requests, where it has no
// settings of its own for those.
//
// They can't be in the ClusterConfiguration: a control plane with an older agent would take them from
// there without the files, and only the finished pod shows what a user's patches have added.
func harden(pod *corev1.Pod, container *corev1.Container) {
	words := commandOf(container)

	var flags []string
	// A user's policy may record bodies, and their old logs are not the agent's to delete. Under kubeadm's
	// RootlessControlPlane, the API server could not write the log, and would exit.
	rootless := pod.Spec.SecurityContext != nil && pod.Spec.SecurityContext.RunAsUser != nil
	if !words.has("--audit-policy-file") && !rootless {
		flags = slices.DeleteFunc(auditFlags(), func(flag string) bool { name, _, _ := strings.Cut(flag, "="); return words.has(name) })
	}
	if words.canLimitAnonymous(ImageTag(container.Image)) {
		flags = append(flags, authenticationFlag)
	}
	container.Command = append(container.Command, flags...)

	if len(flags) > 0 {
		mountHostDir(pod, container, corev1.VolumeMount{Name: "nodeboot-settings", MountPath: HardeningDir, ReadOnly: true})
	}
	if slices.Contains(flags, "--audit-log-path="+AuditLog) {
		mountHostDir(pod, container, corev1.VolumeMount{Name: "nodeboot-audit-log", MountPath: auditLogDir})
	}
}

// canLimitAnonymous is false wherever the API server might refuse to start with [AuthenticationFile].
func (c commandLine) canLimitAnonymous(version string) bool {
	forbids := func(word string) bool {
		return strings.HasPrefix(word, "--oidc") || slices.ContainsFunc(
			[]string{"AllBeta=", "AnonymousAuthConfigurableEndpoints=", "StructuredAuthenticationConfiguration="},
			func(gate string) bool { return strings.Contains(word, gate) })
	}
	return minorOf(version) >= 32 && !slices.ContainsFunc(c, forbids) &&
		!slices.ContainsFunc([]string{"--authentication-config", "--anonymous-auth", "--emulated-version"}, c.has)
}

// mountHostDir mounts a directory of the node at its own path, unless the user has mounted something there.
func mountHostDir(pod *corev1.Pod, container *corev1.Container, mount corev1.VolumeMount) {
	if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.TrimSuffix(m.MountPath, "/") == mount.MountPath }) {
		return
	}
	container.VolumeMounts = append(container.VolumeMounts, mount)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: mount.MountPath, Type: new(corev1.HostPathDirectoryOrCreate)},
	}})
}
