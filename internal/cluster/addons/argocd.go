package addons

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Names in Argo CD's manifest. Its ClusterRoleBindings allow no other namespace.
const (
	ArgoNamespace  = "argocd"
	ArgoAPIVersion = "argoproj.io/v1alpha1"
	ArgoController = "argocd-application-controller"
	ArgoRepoServer = "argocd-repo-server"
	ArgoRedis      = "argocd-redis"

	argoParams = "argocd-cmd-params-cm"
	argoConfig = "argocd-cm"
)

// applicationHealth makes sync waves wait for child Applications, for which Argo CD has no check.
//
//go:embed health.lua
var applicationHealth string

// ArgoCDInput changes when anything changes that Argo CD is rendered from, the manifest aside.
func ArgoCDInput(c *spec.Cluster) string {
	a := c.ArgoCD
	a.Enabled, a.Repositories, a.Projects, a.RootApp = nil, nil, nil, nil
	return Digest(a, knownHosts(c), c.Kubernetes.ImageRepository, tolerations(c, a.NodeSelector))
}

// ArgoCD renders Argo CD itself, with no repository, project or Application.
func ArgoCD(ctx context.Context, c *spec.Cluster, source Source, id artifact.ID) ([]Object, error) {
	m, err := load(ctx, source, id)
	if err != nil {
		return nil, err
	}
	placeInNamespace(m)
	configureArgo(m, c)
	m.object(crdKind, "applications.argoproj.io")
	m.object(crdKind, "appprojects.argoproj.io")
	m.object("Secret", "argocd-secret")
	m.container(m.object("StatefulSet", ArgoController))
	if c.ArgoCD.Flavor == spec.Full {
		m.object("Deployment", "argocd-server")
	}
	repoServer := m.container(m.object("Deployment", ArgoRepoServer))
	m.expect(repoServer["readinessProbe"] != nil, "%s has no readiness probe", ArgoRepoServer)
	maps.Copy(section(repoServer, "readinessProbe"), quickProbe())
	if err := m.err("Argo CD 3.5 or 3.6"); err != nil {
		return nil, err
	}

	// Redis's init container would make this, and each pod that started first would back off.
	redis := newObject("v1", "Secret", ArgoNamespace, ArgoRedis)
	redis.IfAbsent, redis.Random = true, "auth"
	objects := []Object{namespace(ArgoNamespace), redis}
	for _, o := range m.objects {
		switch {
		case o.GetKind() == "NetworkPolicy" && !c.ArgoCD.NetworkPolicies:
			continue
		case o.GetKind() == "Secret" && o.GetName() == "argocd-secret":
			o.Random = "server.secretkey" // Core lacks the server that would make it
		case o.IsWorkload():
			o.pod().tolerate(tolerations(c, c.ArgoCD.NodeSelector))
			o.pod().useImages(c.Kubernetes.ImageRepository)
			setAll(o.pod(), c.ArgoCD.NodeSelector, "nodeSelector")
			o.restartOn(settingsRead(o.pod(), c.ArgoCD))
		}
		objects = append(objects, o)
	}
	return patchAll(objects, c.ArgoCD.Patches, "argocd.patches")
}

// placeInNamespace does what `kubectl apply -n argocd` does, without a server to ask about kinds.
func placeInNamespace(m *manifest) {
	for _, o := range m.objects {
		switch o.GetKind() {
		case crdKind, "ClusterRole", "ClusterRoleBinding":
		case "Deployment", "StatefulSet":
			m.expect(o.IsWorkload(), "%s has no containers", o)
			fallthrough
		case "ConfigMap", "NetworkPolicy", "PodDisruptionBudget", "Role", "RoleBinding", "Secret", "Service", "ServiceAccount":
			o.SetNamespace(ArgoNamespace)
		default:
			m.expect(false, "%s is of an unexpected kind", o)
		}
	}
}

func configureArgo(m *manifest, c *spec.Cluster) {
	setAll(m.object("ConfigMap", argoParams).Object, c.ArgoCD.Params, "data")

	config := m.object("ConfigMap", argoConfig).Object
	section(config, "data")["resource.customizations.health.argoproj.io_Application"] = applicationHealth
	setAll(config, c.ArgoCD.Config, "data")

	if extra := knownHosts(c); len(extra) > 0 {
		data := section(m.object("ConfigMap", "argocd-ssh-known-hosts-cm").Object, "data")
		stock := strings.TrimSpace(text(data, "ssh_known_hosts"))
		data["ssh_known_hosts"] = stock + "\n" + strings.Join(extra, "\n") + "\n"
	}
}

// settingsRead returns those of the spec's settings that a pod takes into its environment.
func settingsRead(p pod, a spec.ArgoCD) map[string]string {
	settings := map[string]map[string]string{argoParams: a.Params, argoConfig: a.Config}
	read := map[string]string{}
	for _, container := range p.containers() {
		for _, variable := range list(container, "env") {
			configMap, key := text(variable, "valueFrom", "configMapKeyRef", "name"), text(variable, "valueFrom", "configMapKeyRef", "key")
			if value, ok := settings[configMap][key]; ok {
				read[text(variable, "name")] = value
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
