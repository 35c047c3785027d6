package spec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// checkSeed checks one object of an inline manifest.
func (r *reader) checkSeed(v *yamldoc.Value) {
	if !r.Want(v, yamldoc.Map, "a Kubernetes object") {
		return
	}
	r.Require(v.Get("apiVersion"), v.Get("kind"))
	kind, name := v.Get("kind").Text(), v.Get("metadata", "name")
	if strings.HasSuffix(kind, "List") && name.Empty() {
		for _, item := range v.Get("items").Items() {
			r.checkSeed(item)
		}
		return
	}
	r.Require(name)
	r.checkServed(v)
	r.checkSeedNames(v)
	if kind == "Secret" && v.Get("apiVersion").Text() == "v1" {
		r.checkSecretKeys(v.Get("type"), v.Get("metadata", "annotations"), v.Get("data"), v.Get("stringData"))
	}
	if kind == "AppProject" {
		r.inlineProjects = append(r.inlineProjects, name.Text())
	}
}

// checkServed refuses an API that Kubernetes removed before the oldest supported version.
func (r *reader) checkServed(v *yamldoc.Value) {
	at, kind := v.Get("apiVersion"), v.Get("kind").Text()
	instead := map[string]string{
		"extensions/v1beta1":                "apps/v1 or networking.k8s.io/v1",
		"apps/v1beta1":                      "apps/v1",
		"apps/v1beta2":                      "apps/v1",
		"batch/v1beta1":                     "batch/v1",
		"policy/v1beta1":                    "policy/v1",
		"autoscaling/v2beta1":               "autoscaling/v2",
		"autoscaling/v2beta2":               "autoscaling/v2",
		"apiextensions.k8s.io/v1beta1":      "apiextensions.k8s.io/v1",
		"apiregistration.k8s.io/v1beta1":    "apiregistration.k8s.io/v1",
		"rbac.authorization.k8s.io/v1beta1": "rbac.authorization.k8s.io/v1",
	}[at.Text()]
	// These groups have a v1beta1 again, for newer kinds.
	if group, beta := strings.CutSuffix(at.Text(), ".k8s.io/v1beta1"); beta && slices.Contains([]string{
		"networking/Ingress", "networking/IngressClass", "scheduling/PriorityClass", "storage/StorageClass", "storage/CSIDriver",
		"admissionregistration/MutatingWebhookConfiguration", "admissionregistration/ValidatingWebhookConfiguration",
	}, group+"/"+kind) {
		instead = group + ".k8s.io/v1"
	}
	switch {
	case kind == "PodSecurityPolicy" && (instead != "" || at.Text() == "policy/v1"):
		r.ReportTolerable(at, "Kubernetes 1.25 removed PodSecurityPolicy; label namespaces for Pod Security admission instead")
	case instead != "":
		r.ReportTolerable(at, "no supported Kubernetes serves %s in %s; use %s", yamldoc.Quote(kind), at.Text(), instead)
	}
}

// checkSeedNames judges a name only in groups whose rule is known. RBAC's, for one, may have colons and capitals.
func (r *reader) checkSeedNames(v *yamldoc.Value) {
	name, namespace := v.Get("metadata", "name"), v.Get("metadata", "namespace")
	known := slices.Contains([]string{"v1", "apps/v1", "batch/v1", "argoproj.io/v1alpha1"}, v.Get("apiVersion").Text())
	if known && !name.Empty() && len(validation.IsDNS1123Subdomain(name.Text())) > 0 {
		r.ReportTolerable(name, "the API server refuses the name %s; use lower-case letters, digits, dots and dashes", yamldoc.Quote(name.Text()))
	}
	if !namespace.Empty() && len(validation.IsDNS1123Label(namespace.Text())) > 0 {
		r.ReportTolerable(namespace, "%s is not a namespace: use at most 63 lower-case letters, digits and dashes", yamldoc.Quote(namespace.Text()))
	}
}

// checkSecretKeys refuses a Secret that lacks what the API server requires of its type.
func (r *reader) checkSecretKeys(secretType, annotations *yamldoc.Value, data ...*yamldoc.Value) {
	has := func(key string) bool {
		return slices.ContainsFunc(data, func(v *yamldoc.Value) bool { return v.Has(key) })
	}
	need := func(met bool, what string) {
		if !met {
			r.ReportTolerable(secretType, "the API server refuses a Secret of this type without %s; add that, or use the type Opaque", what)
		}
	}
	switch corev1.SecretType(secretType.Text()) {
	case corev1.SecretTypeTLS:
		need(has(corev1.TLSCertKey) && has(corev1.TLSPrivateKeyKey), "the keys tls.crt and tls.key in data")
	case corev1.SecretTypeDockerConfigJson:
		need(has(corev1.DockerConfigJsonKey), "the key .dockerconfigjson in data")
	case corev1.SecretTypeDockercfg:
		need(has(corev1.DockerConfigKey), "the key .dockercfg in data")
	case corev1.SecretTypeSSHAuth:
		need(has(corev1.SSHAuthPrivateKey), "the key ssh-privatekey in data")
	case corev1.SecretTypeBasicAuth:
		need(has(corev1.BasicAuthUsernameKey) || has(corev1.BasicAuthPasswordKey), "the key username or password in data")
	case corev1.SecretTypeServiceAccountToken:
		need(annotations.Has(corev1.ServiceAccountNameKey), "the annotation "+corev1.ServiceAccountNameKey)
	}
}
