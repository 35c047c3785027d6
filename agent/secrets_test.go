package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/report/status"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
	"github.com/nodeboot/nodeboot/steps"
)

// fieldsWithoutSecrets lists, by type, the spec's text fields that have no use for a secret: names,
// versions, ranges and the like. Every other text field must have a canary in testdata/canaries.
var fieldsWithoutSecrets = map[string]string{
	"Cluster":      "Name Namespaces",
	"Kubernetes":   "Version PodCIDR ServiceCIDR Endpoint CertSANs ImageRepository ImagePrefixes IgnorePreflightErrors KubeProxy",
	"Rollout":      "MaxUnavailable",
	"Artifacts":    "SHA256",
	"Backup":       "Bucket Region Owner Prefix KMSKey",
	"IRSA":         "Bucket Issuer Region Owner",
	"ProfileSpec":  "Match",
	"NodeSettings": "NodeName Labels Timezone Modules Sysctls Packages KubeconfigFor",
	"Taint":        "Key Value",
	"File":         "Path",
	"Volume":       "Device Path",
	"Command":      "Name",
	"Proxy":        "NoProxy",
	"Containerd":   "Version RuncVersion",
	"Mirror":       "Username CA",
	"SecretRef":    "SSM",
	"Calico":       "Version",
	"ArgoCD":       "Version NodeSelector",
	"Target":       "Group Version Kind Name Namespace LabelSelector AnnotationSelector",
	"Repository":   "Name Username KnownHosts",
	"Project":      "Name",
	"RootApp":      "Name Project Path Revision",
	"Secret":       "Name Namespace Namespaces Type Labels",
	"Manifest":     "Name SHA256",
}

// canary matches each planted secret: as it is, and in base64 at each of the three alignments.
var canary = regexp.MustCompile(`Canary\w*|Q2FuYXJ5|NhbmFye|DYW5hcn`)

func requireNoCanary(t *testing.T, place, text string) {
	t.Helper()
	if found := canary.FindAllString(text, -1); found != nil {
		t.Errorf("%s shows %s", place, slices.Compact(slices.Sorted(slices.Values(found))))
	}
}

// canarySpec returns the text of a spec in testdata/canaries, pointed at a server that has only its manifest.
func canarySpec(t *testing.T, name string) []byte {
	const seed = "{apiVersion: v1, kind: Secret, metadata: {name: fetched, namespace: team}, stringData: {a: Canary99fetched}}"
	mux := http.NewServeMux()
	mux.HandleFunc("/seed.yaml", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "---\n"+seed) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	text, err := os.ReadFile("testdata/canaries/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte("---\n"+seed)))
	return []byte(strings.NewReplacer("SERVER", server.Listener.Addr().String(), "SUM", sum).Replace(string(text)))
}

func openCanaries(t *testing.T, name string) *spec.Cluster {
	cluster, violations, err := validate.Open(name, canarySpec(t, name))
	if err != nil || (violations == nil) != (name == "accepted") {
		t.Fatalf("%s: %v, %v", name, err, violations)
	}
	return cluster
}

// noteTextFields records, for each text field below v, whether it holds a canary.
func noteTextFields(planted map[string]bool, field string, v reflect.Value) {
	switch t := v.Type(); {
	case t.Kind() == reflect.String, t.Kind() == reflect.Interface, t == reflect.TypeFor[spec.Text]():
		text, _ := json.Marshal(v.Interface())
		planted[field] = planted[field] || canary.Match(text)
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			if f := t.Field(i); f.Tag.Get("enum") == "" {
				noteTextFields(planted, t.Name()+"."+f.Name, v.Field(i))
			}
		}
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Slice, t.Kind() == reflect.Map:
		noteTextFields(planted, field, reflect.Zero(t.Elem())) // for the fields that no spec sets
		if t.Kind() != reflect.Pointer {
			for _, element := range v.Seq2() {
				noteTextFields(planted, field, element)
			}
		} else if !v.IsNil() {
			noteTextFields(planted, field, v.Elem())
		}
	}
}

func TestEveryTextFieldHasACanaryOrHoldsNoSecret(t *testing.T) {
	planted := map[string]bool{}
	for _, name := range []string{"accepted", "refused"} {
		noteTextFields(planted, "", reflect.ValueOf(openCanaries(t, name)))
	}
	for field, hasCanary := range planted {
		owner, name, _ := strings.Cut(field, ".")
		if hasCanary == slices.Contains(strings.Fields(fieldsWithoutSecrets[owner]), name) {
			t.Errorf("spec.%s needs either a canary in testdata/canaries, or a place in fieldsWithoutSecrets", field)
		}
	}
}

// runAgent runs the agent in a process of its own, so that it knows no secret from another test.
func runAgent(t *testing.T, specText []byte, args ...string) string {
	output, err := host.Exec(t.Context(), host.Command{Name: "sh", Args: append([]string{"-c", `agent "$@" 2>&1; echo "exit $?"`, "sh"}, args...), Stdin: specText})
	if err != nil {
		t.Fatal(err)
	}
	return string(output)
}

func TestCommandsThatReadASpecShowNoSecret(t *testing.T) {
	accepted, mirror := canarySpec(t, "accepted"), t.TempDir()
	for name, data := range map[string]string{"calico/" + spec.CalicoVersion + "/calico-vxlan.yaml": "calico.yaml", "argo-cd/" + spec.ArgoCDVersion + "/core-install.yaml": "argo-cd.yaml"} {
		text, err := os.ReadFile("../internal/cluster/addons/addonstest/" + data)
		if err != nil {
			t.Fatal(err)
		}
		files := []host.File{{Path: name, Data: text}, {Path: name + ".sha256", Data: fmt.Appendf(nil, "%x", sha256.Sum256(text))}}
		if err := host.New(mirror, nil, nil).Write(files...); err != nil {
			t.Fatal(err)
		}
	}
	misplaced := "name: a\nkubernetes: {imageRepository: 'nodes:Canary60@registry.example.com', endpoint: 'https://me:" + strings.Repeat("Canary61", 20) + "@api'}"
	for _, c := range []struct {
		spec []byte
		args string
		want []string
	}{
		{accepted, "validate -", []string{"exit 0"}},
		{accepted, "render - --profile control-plane", []string{"exit 0", "name: AWS_SECRET_ACCESS_KEY", "@proxy.example.com:3128"}},
		{accepted, "render - --profile worker", []string{"exit 0", "@pods.example.com"}},
		{accepted, "render - --addons --mirror " + mirror, []string{"exit 0", "name: fetched", "name: Company", "replicas: 3", "@db/job"}},
		{accepted, "render - --addons", []string{"exit 1", "/missing/calico/", "HTTP 404"}},
		{canarySpec(t, "refused"), "publish -", []string{"exit 1", "EnvironmentFile=", "extraArgs.manifest-url", "docker.io[0]", "sources[1].repoURL"}},
		{[]byte(misplaced), "validate -", []string{"exit 1", "https://me:[redacted]@api"}},
	} {
		output := runAgent(t, c.spec, strings.Fields(c.args)...)
		requireNoCanary(t, c.args, output)
		for _, want := range c.want {
			if !strings.Contains(output, want) {
				t.Errorf("%s does not show %q:\n%.2000s", c.args, want, output)
			}
		}
	}
}

func sampleNode(t *testing.T, cluster *spec.Cluster, profileName string) node.Config {
	profile, err := cluster.Profile(profileName)
	if err != nil {
		t.Fatal(err)
	}
	config, err := node.Sample(cluster, profile)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestNoFileThatAllMayReadHoldsASecret(t *testing.T) {
	for _, name := range []string{"accepted", "refused"} {
		config := sampleNode(t, openCanaries(t, name), "control-plane")
		config.Profile.Kubelet.ExtraArgs = nil // all users see a command line, so validate refuses a secret there
		files, err := config.Files()
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range files {
			if f.Mode == 0 || f.Mode&0o044 != 0 {
				requireNoCanary(t, f.Path, string(f.Data))
			}
		}
	}
}

func TestFailingStepsShowNoSecretAnywhere(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/dev/console", "")
	m := host.New(h.Path("/"), host.Exec, h.Units) // the spec's commands only print
	keeper, journal := checkpoint.NewKeeper(m, "test"), &bytes.Buffer{}
	log := daemon.NewLogger(journal)
	announcer := status.NewAnnouncer(m, log)
	defer announcer.Close()

	cluster := openCanaries(t, "accepted")
	var tags strings.Builder
	for _, c := range []struct{ profile, step, want string }{
		{"control-plane", "commands-before", "command arguments: sh: exit status 3: no login for"},
		{"worker", "commands-after", "@proxy.example.com:3128"},
		{"worker", "binaries", "HTTP 404"},
	} {
		config := sampleNode(t, cluster, c.profile)
		e := &steps.Env{Config: config, View: m.View(), Kube: kube.New(m, "/none", ""), Join: config.Joiner()}
		e.Join.Rendezvous = join.InSSM(nil, e.ControlPlane(), rendezvous.Candidate{})
		all := steps.Node(e)
		step := all[slices.IndexFunc(all, func(s engine.Step) bool { return s.Name == c.step })]
		step.Needs = nil

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		run := engine.Engine{View: m.View(), Machine: m, Log: log, Statuses: keeper.Node()}
		_ = run.Converge(ctx, []engine.Step{step})
		cancel()
		if failure := keeper.Node().Get(c.step).Error; failure == nil || !strings.Contains(failure.Message, c.want) {
			t.Errorf("%s: got %+v, want %q", c.step, failure, c.want)
		}
		keeper.Flush()
		announcer.Observe(keeper.Record())
		tags.WriteString(fleet.Summarize(keeper.Record(), "").Trouble)
	}
	requireNoCanary(t, "the journal", journal.String())
	requireNoCanary(t, "the tag", tags.String())
	err := filepath.WalkDir(h.Path("/"), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			name = strings.TrimPrefix(name, h.Path("/"))
			requireNoCanary(t, name, h.Get(name)) // the checkpoint, the console and the metrics
		}
		return err
	})
	if err != nil || h.Get("/dev/console") == "" {
		t.Errorf("got %v, or nothing on the console", err)
	}
}

// People give what render prints to kubeadm, which takes no mask for a token.
func TestRenderOfASpecWithNoSecretMasksNothing(t *testing.T) {
	for _, profile := range []string{"control-plane", "worker"} {
		var out strings.Builder
		root := rootCommand()
		root.SetOut(&out)
		root.SetArgs([]string{"render", specFile(t, "name: demo\n"), "--profile", profile})
		if code := execute(t.Context(), root); code != 0 || strings.Contains(out.String(), redact.Mask) {
			t.Errorf("%s: exit %d:\n%s", profile, code, &out)
		}
	}
}
