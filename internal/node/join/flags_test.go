package join

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// The stand-in kubeadm sorts the flags, as 1.34.3 does. A founder takes the order from the spec,
// and a later control plane from the cluster.
func TestFirstIssuerStaysFirstOnEveryControlPlane(t *testing.T) {
	const flags = "apiServer: {extraArgs: [{name: service-account-issuer, value: z}, {name: service-account-issuer, value: a}]}"
	for name, launch := range map[string]func(*world) *machine{
		"founder": func(w *world) *machine {
			m := w.launch(true)
			if err := yaml.Unmarshal([]byte(flags), &m.node.Cluster.Extra); err != nil {
				w.t.Fatal(err)
			}
			return m
		},
		"joiner": func(w *world) *machine {
			configMaps := w.kube.Typed.CoreV1().ConfigMaps(metav1.NamespaceSystem)
			stored := must(configMaps.Get(w.t.Context(), "kubeadm-config", metav1.GetOptions{}))
			stored.Data["ClusterConfiguration"] = "{" + flags + ", " + stored.Data["ClusterConfiguration"][1:]
			must(configMaps.Update(w.t.Context(), stored, metav1.UpdateOptions{}))
			return w.withCluster().launch(true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				m, manifest := launch(w), kubeadm.APIServer.Manifest()
				m.spoil = func(files pkitest.Files) error {
					if files[manifest] != nil {
						files[manifest] = []byte("spec: {containers: [{name: kube-apiserver, command: [--service-account-issuer=a, --service-account-issuer=z]}]}")
					}
					return nil
				}
				var pod corev1.Pod
				err := yaml.Unmarshal([]byte(m.converge().Get(manifest)), &pod)
				if err != nil || pod.Spec.Containers[0].Command[0] != "--service-account-issuer=z" {
					w.t.Errorf("got %s, %v", m.Get(manifest), err)
				}
			})
		})
	}
}
