package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/spec"
)

func patches(addon string, n int, patch string) string {
	return addon + ":\n  patches:\n" + strings.Repeat("    - "+patch+"\n", n)
}

const (
	narrowPatch = "{target: {kind: Deployment}, patch: {spec: {replicas: 2}}}"
	broadPatch  = "{target: {kind: '.*'}, patch: {metadata: {labels: {a: b}}}}"
)

// The first release accepted all of these, so a node that runs on one must keep running.
func TestNewerAddonRulesRefuseOnlyANewSpec(t *testing.T) {
	aliases := "x-a: &a [" + strings.Repeat("x,", 100) + "]\n"
	for text, want := range map[string]string{
		"calico: {version: 3.29.1}":                                            `2:10: calico.version: this agent knows Calico 3.31 to 3.33, not "3.29.1"`,
		"calico: {version: v3.34.0}":                                           "knows Calico 3.31 to 3.33",
		"argocd: {version: v2.14.0}":                                           "knows Argo CD 3.5 to 3.6",
		"argocd: {version: v3.50.0}":                                           "knows Argo CD 3.5 to 3.6",
		patches("argocd", 100, narrowPatch):                                    "argocd.patches[64].patch: argocd is over the limit of 64 patches",
		patches("calico", 9, broadPatch):                                       "calico.patches[8].patch: calico is over the limit of 8 patches that match every CRD",
		patches("argocd", 1, "{target: {name: 'argocd-('}, patch: {a: b}}"):    "is not a regular expression",
		patches("argocd", 1, "{target: {labelSelector: '=='}, patch: {a: b}}"): "is not a selector",
		patches("argocd", 1, "{target: {kind: Deployment}, patch: ["+strings.Repeat("{op: copy, from: /spec, path: /spec/a},", 15)+"]}"): "limit of 10 copy operations",
		aliases + patches("argocd", 1, "{target: {kind: Deployment}, patch: {a: ["+strings.Repeat("*a,", 60)+"]}}"):                      "limit of 5000 keys and values",
		patches("argocd", 1, "{target: {kind: Deployment}, patch: {a: "+strings.Repeat("x", 300<<10)+"}}"):                               "limit of 262144 bytes",
	} {
		c, violations, err := spec.Open("c.yaml", []byte("name: demo\n"+text))
		if c == nil || err != nil || !strings.Contains(fmt.Sprint(violations), want) || strings.Contains(fmt.Sprint(violations), "\n") {
			t.Errorf("got %v, %v; want only %q", violations, err, want)
		}
	}
}

func TestOrdinaryAddonSettingsPass(t *testing.T) {
	for _, text := range []string{
		"calico: {version: 3.33.9}\nargocd: {version: 3.5.0, waveTimeout: 0s}",
		"calico: {enabled: false, version: 3.20.0}",
		patches("calico", 64, narrowPatch) + patches("argocd", 8, broadPatch),
	} {
		parse(t, "name: demo\n"+text)
	}
}

func TestBadWaveTimeoutOrGitHubAppIsRefused(t *testing.T) {
	const app = "githubApp: {id: 1, installationID: 2, privateKey: {ssm: /key}}"
	https := func(fields string) string {
		return `repositories: [{url: "https://github.com/a/b.git", ` + fields + "}]"
	}
	for text, want := range map[string]string{
		"waveTimeout: -1s": "must not be negative",
		"waveTimeout: 1m, config: {" + spec.ApplicationHealthKey + ": mine}": "has no effect",
		`repositories: [{url: "git@github.com:a/b.git", ` + app + "}]":       "needs a Git repository's HTTPS URL",
		https("password: {ssm: /token}, " + app):                             "either githubApp, or username and password",
		https(strings.Replace(app, "id: 1", "id: 0", 1)):                     "id: must be a positive number",
		https(strings.Replace(app, "{ssm: /key}", "PEM", 1)):                 "holds no secret",
		https("githubApp: {id: 1, installationID: 2}"):                       "privateKey is required",
	} {
		if _, err := spec.Parse("c.yaml", []byte("name: demo\nargocd: {"+text+"}")); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
