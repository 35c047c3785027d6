package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// This file has the parts of the surface that the built program shows by itself.

// program is the path of a built agent.
type program string

func buildAgent(t *testing.T) program {
	t.Helper()
	// The go command caches a test's result by the files that the test itself looks at.
	sourceFiles(t, ".go", productDirs...)
	path := filepath.Join(t.TempDir(), "agent")
	// Built as the Makefile builds it, also under the race detector, so that the two share a cache.
	build := exec.CommandContext(t.Context(), "go", "build", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", path, checkout+"/agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return program(path)
}

// run runs a command that doesn't act on this machine, with aws standing in for AWS and IMDS.
func (p program) run(t *testing.T, aws http.Handler, args ...string) (stdout string, exitCode int) {
	t.Helper()
	server := httptest.NewServer(aws)
	defer server.Close()
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), string(p), args...)
	cmd.Stdout = &out
	cmd.Env = []string{
		"HOME=" + t.TempDir(), "AWS_ENDPOINT_URL=" + server.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + server.URL,
		"AWS_REGION=eu-west-1", "AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret",
	}
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return out.String(), cmd.ProcessState.ExitCode()
}

// output runs a command that needs no AWS and must succeed.
func (p program) output(t *testing.T, args ...string) string {
	t.Helper()
	out, code := p.run(t, http.NotFoundHandler(), args...)
	if code != 0 {
		t.Fatalf("agent %s exited with %d", strings.Join(args, " "), code)
	}
	return out
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`)
	// The groups are the shorthand, the name, the kind of value, the value if none is given, and the help.
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z-]+)( [^ \[]+)?(?:\[=(\S+)\])?  +(.*)$`)
	helpDefault = regexp.MustCompile(`\(default (\S+)\)$`)
)

// commands lists the commands and flags that --help shows, below the command with the given path.
func commands(t *testing.T, agent program, path ...string) []string {
	help := agent.output(t, append(path, "--help")...)
	command := strings.Join(append([]string{"command agent"}, path...), " ")
	surface := []string{command}
	for _, m := range helpFlag.FindAllStringSubmatch(help, -1) {
		short, name, value, implied, text := m[1], m[2], m[3], m[4], m[5]
		if name == "--help" {
			continue
		}
		flag := command + " " + name
		if value == "" {
			surface = append(surface, flag)
		} else {
			surface = append(surface, flag+" VALUE")
		}
		if short != "" {
			surface = append(surface, flag+" is also "+short)
		}
		if implied != "" {
			surface = append(surface, flag+" alone means "+implied)
		}
		if d := helpDefault.FindStringSubmatch(text); d != nil {
			surface = append(surface, flag+" defaults to "+d[1])
		}
	}
	if _, listing, ok := strings.Cut(help, " [command]\n"); ok {
		for _, m := range helpCommand.FindAllStringSubmatch(listing, -1) {
			if name := m[1]; name != "agent" && name != "help" {
				surface = append(surface, commands(t, agent, append(slices.Clip(path), name)...)...)
			}
		}
	}
	return surface
}

// exitCodes runs the commands that work anywhere. Scenarios in test/e2e check those of a node.
func exitCodes(t *testing.T, agent program) []string {
	dir := t.TempDir()
	for name, text := range map[string]string{"valid.yaml": "name: demo\n", "invalid.yaml": "name: demo\nnonsense: x\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("apiVersion: nodeboot/v1\nkind: Cluster\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var surface []string
	for _, line := range []string{
		"version", "no-such-command", "version --no-such-flag",
		"validate", "validate DIR/valid.yaml", "validate DIR/invalid.yaml", "validate DIR/missing.yaml",
		"render DIR/valid.yaml", "render DIR/valid.yaml --profile worker", "render DIR/invalid.yaml --profile worker",
		"publish DIR/invalid.yaml", "fleet --count 0",
	} {
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.Replace(args[i], "DIR", dir, 1)
		}
		_, code := agent.run(t, http.NotFoundHandler(), args...)
		surface = append(surface, fmt.Sprintf("exit agent %s: %d", strings.ReplaceAll(line, "DIR/", ""), code))
	}
	return surface
}

// ec2With answers DescribeInstances with one running instance that has this status tag. Its
// caller may not read SSM, as the release's agent fleet had no need to.
func ec2With(status string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") != "" {
			http.Error(w, `{"__type":"AccessDeniedException"}`, http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintf(w, `<DescribeInstancesResponse><reservationSet><item><instancesSet><item>
			<instanceId>i-1</instanceId><instanceState><name>running</name></instanceState>
			<placement><availabilityZone>eu-west-1a</availabilityZone></placement><privateIpAddress>10.0.0.10</privateIpAddress>
			<tagSet>
				<item><key>Name</key><value>one</value></item>
				<item><key>nodeboot:cluster</key><value>demo</value></item>
				<item><key>nodeboot:status</key><value>%s</value></item>
			</tagSet>
		</item></instancesSet></item></reservationSet></DescribeInstancesResponse>`, status)
	})
}

// fleetJSON lists the keys, states and exit codes of agent fleet, for a node in each state.
func fleetJSON(t *testing.T, agent program) []string {
	var surface []string
	for _, tag := range []string{"", "1 demo worker working join", "1 demo worker waiting join why", "1 demo worker failed join why", "1 demo worker ready - +runs=7f3a1b2c/1.34.3/1.34.3/2.3.7"} {
		out, code := agent.run(t, ec2With(tag), "fleet", "demo", "--json")
		var report struct {
			FormatVersion int
			State         string
			Nodes         []struct{ State string }
		}
		var whole any
		if err := errors.Join(json.Unmarshal([]byte(out), &report), json.Unmarshal([]byte(out), &whole)); err != nil || len(report.Nodes) != 1 {
			t.Fatalf("agent fleet printed %q: %v", out, err)
		}
		surface = append(surface, jsonKeys("json fleet ", whole)...)
		surface = append(surface,
			fmt.Sprintf("json fleet .formatVersion = %d", report.FormatVersion),
			"json fleet .state = "+report.State,
			"json fleet .nodes[].state = "+report.Nodes[0].State,
			fmt.Sprintf("exit agent fleet, with a node that is %s: %d", report.Nodes[0].State, code))
	}
	return surface
}

// jsonKeys lists the path and type of every scalar in a decoded JSON value.
func jsonKeys(path string, value any) []string {
	var keys []string
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			keys = append(keys, jsonKeys(path+"."+key, child)...)
		}
	case []any:
		for _, child := range value {
			keys = append(keys, jsonKeys(path+"[]", child)...)
		}
	case string:
		keys = append(keys, path+" is a string")
	case float64:
		keys = append(keys, path+" is a number")
	case bool:
		keys = append(keys, path+" is a boolean")
	}
	return keys
}

// schema is the part of JSON Schema that agent schema uses.
type schema struct {
	Type                 typeNames
	Enum                 []json.RawMessage
	Default              json.RawMessage
	Required             []string
	AnyOf                []schema
	Properties           map[string]schema
	PatternProperties    map[string]schema
	Items                *schema
	AdditionalProperties *subschema
}

// typeNames is one name or a list of them.
type typeNames []string

func (n *typeNames) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(n))
}

// subschema is a schema, or a boolean, which leaves it empty.
type subschema struct{ schema }

func (s *subschema) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	return json.Unmarshal(data, &s.schema)
}

func specFields(t *testing.T, agent program) []string {
	var root schema
	if err := json.Unmarshal([]byte(agent.output(t, "schema")), &root); err != nil {
		t.Fatal(err)
	}
	return root.fields("")
}

func (s schema) fields(path string) []string {
	var surface []string
	add := func(verb, object string) {
		surface = append(surface, fmt.Sprintf("spec .%s %s %s", strings.TrimPrefix(path, "."), verb, object))
	}
	for _, name := range s.Type {
		// Every field takes null, and every text field takes a scalar that YAML reads as another type.
		implied := name == "null" || slices.Contains(s.Type, "string") && (name == "number" || name == "boolean")
		if !implied {
			add("takes", name)
		}
	}
	for _, value := range s.Enum {
		add("takes", string(value))
	}
	for _, name := range s.Required {
		add("requires", name)
	}
	if s.Default != nil {
		add("defaults to", strings.Join(strings.Fields(string(s.Default)), " "))
	}
	for _, form := range s.AnyOf {
		form.Enum = nil // YAML's spellings of true and false, which every boolean has
		surface = append(surface, form.fields(path)...)
	}
	for name, field := range s.Properties {
		facts := field.fields(path + "." + name)
		if len(facts) == 0 {
			facts = []string{fmt.Sprintf("spec %s.%s takes anything", path, name)}
		}
		surface = append(surface, facts...)
	}
	for pattern := range s.PatternProperties {
		add("takes keys that match", pattern)
	}
	if s.Items != nil {
		surface = append(surface, s.Items.fields(path+"[]")...)
	}
	if s.AdditionalProperties != nil {
		surface = append(surface, s.AdditionalProperties.fields(path+".*")...)
	}
	return surface
}
