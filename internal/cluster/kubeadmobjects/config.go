package kubeadmobjects

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/seed"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Config keeps what joining nodes and restores read: the ConfigMaps kubeadm-config, kubelet-config and
// cluster-info, and the bindings of package seed.
type Config struct {
	Kube *kube.Client
	// Host is this control plane.
	Host kubeadm.Host
	// Settings are those that a new control plane is to get, with their version.
	Settings kubeadm.Settings
	// Applied says that a control plane has run with them. Until then nothing is changed.
	Applied bool
}

const (
	inputFormat = 1
	// unfinished stands for the settings while kubeadm writes its ConfigMaps, one after the other.
	unfinished = "unfinished"
)

// input is the annotation that says what the objects were last made from.
type input struct {
	Format   int    `json:"format"`
	Settings string `json:"settings"`
	Seed     string `json:"seed"`
}

// Check finds work only if the settings, or the agent's seed objects, are not those that were recorded.
func (c Config) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	if !c.Applied {
		return engine.Finding{Note: "left alone until the control planes have run with the spec's settings"}, nil
	}
	configuration, err := c.Settings.Configuration()
	if err != nil {
		return engine.Finding{}, err
	}
	stored, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, seed.KubeadmConfig, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored = &corev1.ConfigMap{}
	} else if err != nil {
		return engine.Finding{}, fmt.Errorf("read %s: %w", seed.KubeadmConfig, err)
	}
	// An annotation or a configuration that can't be read is replaced, like one that is missing.
	var had input
	_ = json.Unmarshal([]byte(stored.Annotations[seed.InputAnnotation]), &had)
	running, _ := kubeadm.ParseCluster([]byte(stored.Data["ClusterConfiguration"]))
	running = cmp.Or(running, &v1beta4.ClusterConfiguration{})

	version := revision.Plain(c.Settings.Version)
	want := input{Format: inputFormat, Settings: engine.Hash(string(configuration)), Seed: seed.Hash()}
	finding := engine.Finding{Note: running.KubernetesVersion}
	switch {
	case had == want:
		return finding, nil
	case had.Format > inputFormat:
		return finding, newerFormat(seed.KubeadmConfig, had.Format, inputFormat)
	case revision.MinorSteps(running.KubernetesVersion, version) < 0:
		finding.Note += ", which is newer than the control planes' " + version + ", so it is left alone"
		return finding, nil
	}

	installed := program{v, c.Host}
	upload := had.Settings == unfinished || had.Settings != want.Settings && !holds(running, configuration, had.Settings == "")
	finding.Changes = []host.Change{{Summary: "apply kubeadm's bindings, and note what " + seed.KubeadmConfig + " was made from", Initial: true}}
	if upload {
		have, err := installed.version(ctx)
		if err == nil && revision.MinorSteps(have, version) != 0 {
			err = otherMinor(have, version)
		}
		if err != nil {
			return engine.Finding{Note: finding.Note}, err
		}
		finding.Changes = []host.Change{{Summary: "write kubeadm-config, kubelet-config and cluster-info for " + version}}
	}
	finding.Apply = engine.OnCluster(func(ctx context.Context) error {
		admin, err := kube.ReadAccess(v, kubeadm.AdminConf)
		if err != nil {
			return err
		}
		// The step join-data watches cluster-info, and signs it again.
		if err := seed.Apply(ctx, c.Kube, cmp.Or(endpointServer(c.Settings), localServer(c.Host)), admin.CA); err != nil {
			return err
		}
		if upload {
			if err := c.annotate(ctx, input{Format: inputFormat, Settings: unfinished}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
			if _, err := installed.phase(ctx, c.Settings, "upload-config all"); err != nil {
				return err
			}
		}
		return c.annotate(ctx, want)
	})
	return finding, nil
}

// holds reports whether kubeadm-config has a configuration already, as it does once kubeadm has founded
// or upgraded the cluster. With allowNewer, a later patch release is no difference.
func holds(running *v1beta4.ClusterConfiguration, configuration []byte, allowNewer bool) bool {
	want, err := kubeadm.ParseCluster(configuration)
	if err != nil {
		return false
	}
	if allowNewer && revision.Older(want.KubernetesVersion, running.KubernetesVersion) {
		want.KubernetesVersion = running.KubernetesVersion
	}
	v1beta4.SetDefaults_ClusterConfiguration(want)
	return equality.Semantic.DeepEqual(want, running)
}

// annotate notes on kubeadm-config what the objects were made from.
func (c Config) annotate(ctx context.Context, made input) error {
	text, _ := json.Marshal(made) // strings and a number always encode
	patch, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{seed.InputAnnotation: string(text)}}})
	_, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(ctx, seed.KubeadmConfig, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("annotate %s: %w", seed.KubeadmConfig, err)
	}
	return nil
}

func newerFormat(configMap string, found, known int) error {
	return fault.Fail("the record in the ConfigMap kube-system/%s has format %d, and this agent knows %d", configMap, found, known).
		Hint("upgrade the agent on this control plane")
}
