package argocd

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// render edits upstream's manifest for a cluster. It adds no repository, project or Application.
func render(ctx context.Context, m *manifest.Upstream, c *spec.Cluster) ([]manifest.Object, error) {
	placeInNamespace(m)
	configure(m, c)
	m.Object(manifest.CRDKind, "applications.argoproj.io")
	m.Object(manifest.CRDKind, "appprojects.argoproj.io")
	m.Object("Secret", "argocd-secret")
	m.Container(m.Object("StatefulSet", controllerName))
	if c.ArgoCD.Flavor == spec.Full {
		m.Object("Deployment", serverName)
	}
	repoServer := m.Container(m.Object("Deployment", repoServerName))
	m.Expect(repoServer["readinessProbe"] != nil, "%s has no readiness probe", repoServerName)
	maps.Copy(manifest.Section(repoServer, "readinessProbe"), manifest.QuickProbe())
	if err := m.Err(spec.KnownArgoCD); err != nil {
		return nil, err
	}

	// Redis's init container would make this Secret, but a pod that starts before it exists backs off.
	redis := manifest.New("v1", "Secret", Namespace, RedisName)
	redis.IfAbsent, redis.Random = true, "auth"
	objects := []manifest.Object{manifest.Namespace(Namespace), redis}
	for _, o := range m.Objects {
		switch {
		case o.GetKind() == "NetworkPolicy" && !c.ArgoCD.NetworkPolicies:
			continue
		case o.GetKind() == "Secret" && o.GetName() == "argocd-secret":
			o.Random = "server.secretkey" // argocd-server makes this key, and Core has no server
		case o.IsWorkload():
			o.Pod().Tolerate(manifest.Tolerations(c, c.ArgoCD.NodeSelector))
			o.Pod().UseImages(c.Kubernetes)
			manifest.SetAll(o.Pod(), c.ArgoCD.NodeSelector, "nodeSelector")
			o.RestartOn(settingsRead(o.Pod(), c.ArgoCD))
		}
		objects = append(objects, o)
	}
	return manifest.Patch(ctx, objects, c.ArgoCD.Patches, "argocd.patches")
}

// placeInNamespace does what `kubectl apply -n argocd` does, without a server to ask about kinds.
func placeInNamespace(m *manifest.Upstream) {
	for _, o := range m.Objects {
		switch o.GetKind() {
		case manifest.CRDKind, "ClusterRole", "ClusterRoleBinding":
		case "Deployment", "StatefulSet":
			m.Expect(o.IsWorkload(), "%s has no containers", o)
			fallthrough
		case "ConfigMap", "NetworkPolicy", "PodDisruptionBudget", "Role", "RoleBinding", "Secret", "Service", "ServiceAccount":
			o.SetNamespace(Namespace)
		default:
			m.Expect(false, "%s is of an unexpected kind", o)
		}
	}
}

func configure(m *manifest.Upstream, c *spec.Cluster) {
	manifest.SetAll(m.Object("ConfigMap", paramsName).Object, c.ArgoCD.Params, "data")

	config := m.Object("ConfigMap", configName).Object
	if timeout := c.ArgoCD.WaveLimit(); timeout > 0 {
		manifest.Section(config, "data")[spec.ApplicationHealthKey] = applicationHealth(timeout)
	}
	manifest.SetAll(config, c.ArgoCD.Config, "data")

	if extra := knownHosts(c); len(extra) > 0 {
		data := manifest.Section(m.Object("ConfigMap", "argocd-ssh-known-hosts-cm").Object, "data")
		stock := strings.TrimSpace(manifest.Text(data, "ssh_known_hosts"))
		data["ssh_known_hosts"] = stock + "\n" + strings.Join(extra, "\n") + "\n"
	}
}

// settingsRead returns those of the spec's settings that a pod takes into its environment.
func settingsRead(p manifest.Pod, a spec.ArgoCD) map[string]string {
	settings := map[string]map[string]string{paramsName: a.Params, configName: a.Config}
	read := map[string]string{}
	for _, container := range p.Containers() {
		for _, variable := range manifest.List(container, "env") {
			configMap, key := manifest.Text(variable, "valueFrom", "configMapKeyRef", "name"), manifest.Text(variable, "valueFrom", "configMapKeyRef", "key")
			if value, ok := settings[configMap][key]; ok {
				read[manifest.Text(variable, "name")] = value
			}
		}
	}
	return read
}

func knownHosts(c *spec.Cluster) []string {
	var lines []string
	for _, r := range c.ArgoCD.Repositories {
		for line := range strings.Lines(r.KnownHosts) {
			if line = strings.TrimSpace(line); line != "" && !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// Pasted completes an Application or an AppProject that the spec writes out.
func Pasted(written spec.Object, kind string) manifest.Object {
	o := manifest.Pasted(written)
	o.SetAPIVersion(cmp.Or(o.GetAPIVersion(), APIVersion))
	o.SetKind(kind)
	o.SetNamespace(cmp.Or(o.GetNamespace(), Namespace))
	return o
}
