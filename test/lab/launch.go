package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

const (
	clusterTag = "nodeboot:cluster"
	profileTag = "nodeboot:profile"
	unitPath   = "/usr/lib/systemd/system/nodeboot.service"
	enablePath = "/etc/systemd/system/multi-user.target.wants/nodeboot.service"

	awsByNameHelp = "call AWS at " + vpc.AWSName + ", so that the spec's proxy and the lab's DNS apply"
)

// imdsTagKey matches the tag keys that EC2 allows while IMDS serves tags.
var imdsTagKey = regexp.MustCompile(`^[\w+=,.@:-]+$`)

type launchOptions struct {
	name, address, role, lifecycle, userData string
	tags, files                              []string
	stock, noAgent, noIMDSTags, awsByName    bool
}

func launchCommand(w *workspace) *cobra.Command {
	var o launchOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "launch PROFILE",
		Short:   `Launch one node; the profile "-" sets no profile tag`,
		Example: "  lab launch worker\n  lab launch - --tag Name=k8s-api-auth",
		Args:    cobra.ExactArgs(1),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			launch, err := s.prepare(strings.TrimPrefix(args[0], "-"), o)
			if err != nil {
				return err
			}
			instances, err := supervisor.Call[[]vpc.Instance](s.Client, "Launch", []supervisor.Launch{launch})
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(os.Stdout).Encode(instances[0])
			}
			return printInstances(os.Stdout, instances)
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.tags, "tag", nil, "an EC2 tag, as `KEY=VALUE`; an empty value removes one of the lab's own")
	flags.StringVar(&o.name, "name", "", "the node's name in the lab (default PROFILE-N)")
	flags.StringVar(&o.address, "address", "", "the private address, such as a terminated node's")
	flags.StringVar(&o.role, "role", "", "the IAM role, control-plane or worker (default: as the spec says)")
	flags.StringVar(&o.lifecycle, "lifecycle", "", "seem to be in an Auto Scaling group, with this target `STATE`")
	flags.BoolVar(&asJSON, "json", false, "print the node as JSON")
	o.addImageFlags(cmd)
	return cmd
}

// addImageFlags adds the flags that a group's launch template has too.
func (o *launchOptions) addImageFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.userData, "user-data", "", "a `FILE` to use in place of cloud-init/baked.yaml")
	flags.StringArrayVar(&o.files, "file", nil, "add a file to the image, as `PATH=SOURCE`")
	flags.BoolVar(&o.stock, "stock", false, "boot the stock image, with nothing but the agent added")
	flags.BoolVar(&o.noAgent, "no-agent", false, "don't start the agent; with --stock, don't install it either")
	flags.BoolVar(&o.noIMDSTags, "no-imds-tags", false, "keep tags out of IMDS")
	flags.BoolVar(&o.awsByName, "aws-by-name", false, awsByNameHelp)
}

// prepare returns the instance, image and files of a new node. The profile may be empty.
func (s *session) prepare(profile string, o launchOptions) (launch supervisor.Launch, err error) {
	if launch.Instance, err = s.instance(profile, o); err != nil {
		return launch, err
	}
	launch.Image = s.state.Config.Baked
	if o.stock {
		launch.Image = stockImage(s.state.Config.Parts)
	}
	if !o.stock || !o.noAgent {
		if launch.Image, err = s.withAgent(launch.Image); err != nil {
			return launch, err
		}
	}
	launch.Files, err = s.files(launch.Instance, o)
	return launch, err
}

func (s *session) instance(profile string, o launchOptions) (i vpc.Instance, err error) {
	i = vpc.Instance{Name: o.name, Profile: profile, NoIMDSTags: o.noIMDSTags, AWSByName: o.awsByName}
	i.Tags = map[string]string{clusterTag: s.state.Spec.Name, profileTag: profile}
	for _, tag := range o.tags {
		key, value, ok := strings.Cut(tag, "=")
		if !ok || key == "" {
			return i, fmt.Errorf("--tag %q is not KEY=VALUE", tag)
		}
		if !o.noIMDSTags && !imdsTagKey.MatchString(key) {
			return i, fmt.Errorf("EC2 refuses the tag key %q while IMDS serves tags; add --no-imds-tags", key)
		}
		i.Tags[key] = value
	}
	maps.DeleteFunc(i.Tags, func(_, value string) bool { return value == "" })
	if i.Role = cmp.Or(o.role, s.state.Spec.Role(profile, i.Tags)); i.Role != vpc.ControlPlane && i.Role != vpc.Worker {
		return i, fmt.Errorf("--role %q is neither control-plane nor worker", i.Role)
	}
	if o.lifecycle != "" {
		i.SetLifecycle(o.lifecycle, vpc.DefaultHookTimeout)
		if err := vpc.CheckLifecycle(o.lifecycle); err != nil {
			return i, err
		}
	}
	if o.address != "" {
		i.Address, err = netip.ParseAddr(o.address)
	}
	return i, err
}

// files returns the files to lay over a node's image.
func (s *session) files(i vpc.Instance, o launchOptions) (map[string]machine.File, error) {
	files, sources := map[string]machine.File{}, o.files
	if o.noAgent {
		files[enablePath] = machine.File{Absent: true}
	} else {
		files[enablePath] = machine.File{Link: unitPath}
		template, err := os.ReadFile(filepath.Join(s.checkout.Root, "cloud-init/baked.yaml"))
		if err != nil {
			return nil, err
		}
		files[machine.UserDataPath] = machine.Text(userData(string(template), cmp.Or(i.Tags[clusterTag], s.state.Spec.Name), i.Profile))
	}
	if o.userData != "" {
		sources = append(sources, machine.UserDataPath+"="+o.userData)
	}
	for _, source := range sources {
		path, source, ok := strings.Cut(source, "=")
		if !ok || !filepath.IsAbs(path) {
			return nil, fmt.Errorf("--file %q is not PATH=SOURCE with an absolute PATH", path)
		}
		var err error
		if files[path], err = readFile(source); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// userData sets the cluster and profile in the user-data template, as a user would.
// An empty value removes its line.
func userData(template, cluster, profile string) string {
	for key, value := range map[string]string{"cluster": cluster, "profile": profile} {
		line := regexp.MustCompile(`(?m)^ +` + key + `: .*\n`)
		template = line.ReplaceAllStringFunc(template, func(old string) string {
			if value == "" {
				return ""
			}
			indent, _, _ := strings.Cut(old, key)
			return fmt.Sprintf("%s%s: %q\n", indent, key, value)
		})
	}
	return template
}

// agentSources returns where the checkout has the agent and its unit, by their paths on a node.
func (s *session) agentSources() map[string]string {
	return map[string]string{"/usr/bin/agent": s.agent(), unitPath: filepath.Join(s.checkout.Root, "packaging/nodeboot.service")}
}

// withAgent lays the checkout's agent and unit over an image. Nodes share the layer until either changes.
func (s *session) withAgent(image machine.Image) (machine.Image, error) {
	sources := s.agentSources()
	var stamp int64
	for _, source := range sources {
		info, err := os.Stat(source)
		if err != nil {
			return image, fmt.Errorf("%w; run make build", err)
		}
		stamp ^= info.ModTime().UnixNano()
	}
	layer := s.dir.Path(fmt.Sprintf("agent-%x", stamp))
	image.Layers = append([]string{layer}, image.Layers...)
	if _, err := os.Stat(layer); err == nil {
		return image, nil
	}
	files := map[string]machine.File{}
	for path, source := range sources {
		var err error
		if files[path], err = readFile(source); err != nil {
			return image, err
		}
	}
	// Another launch may be making the same layer.
	draft := fmt.Sprintf("%s.%d", layer, os.Getpid())
	if err := machine.WriteLayer(draft, files); err != nil {
		return image, err
	}
	if err := os.Rename(draft, layer); !errors.Is(err, fs.ErrExist) {
		return image, err
	}
	return image, nil
}

func readFile(path string) (machine.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return machine.File{}, err
	}
	content, err := os.ReadFile(path)
	return machine.File{Content: content, Mode: info.Mode().Perm()}, err
}
