package main

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

func attachCommand(w *workspace) *cobra.Command {
	var o launchOptions
	var volumes []string
	cmd := &cobra.Command{
		Use:   "attach PROFILE ARCHIVE",
		Short: "Make a virtual machine an instance, and write the files that it needs",
		Long: "Add an instance that the lab doesn't run, and print its MAC address. Give that to a virtual\n" +
			"machine on the lab's bridge, vpc, and run test/vagrant/provision.sh there with the tar archive.",
		Args: cobra.ExactArgs(2),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			return s.attachGuest(args[0], args[1], o, volumes)
		}),
	}
	cmd.Flags().StringVar(&o.address, "address", "", "the private address")
	cmd.Flags().StringArrayVar(&volumes, "volume", nil, "an EBS volume for EC2 to list, as `DEVICE=ID` or DEVICE=ID,encrypted")
	return cmd
}

func (s *session) attachGuest(profile, archive string, o launchOptions, volumes []string) error {
	if err := s.state.Spec.CheckProfile(profile); err != nil {
		return err
	}
	instance, err := s.instance(profile, o)
	if err != nil {
		return err
	}
	for _, text := range volumes {
		pair, encrypted := strings.CutSuffix(text, ",encrypted")
		device, id, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--volume %q is not DEVICE=ID", text)
		}
		instance.Volumes = append(instance.Volumes, vpc.Volume{Device: device, ID: id, Encrypted: encrypted})
	}
	files := map[string]machine.File{}
	for path, source := range s.agentSources() {
		if files[path], err = readFile(source); err != nil {
			return err
		}
	}
	if instance, err = supervisor.Call[vpc.Instance](s.Client, "Attach", instance); err != nil {
		return err
	}
	maps.Copy(files, machine.GuestFiles(instance))
	if err := writeArchive(archive, files); err != nil {
		return err
	}
	fmt.Println(instance.MAC())
	return nil
}

// writeArchive lists no directories, so that unpacking at / leaves their modes and links alone.
func writeArchive(name string, files map[string]machine.File) error {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		file := files[path]
		header := &tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: int64(file.Mode), Size: int64(len(file.Content)), ModTime: time.Now()}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(name, out.Bytes(), 0o644)
}

func kubeconfigCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:   "kubeconfig NAME",
		Short: "Read a virtual control plane's admin.conf from standard input, for lab kubectl",
		Args:  cobra.ExactArgs(1),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			if !slices.ContainsFunc(s.state.Instances, func(i vpc.Instance) bool { return i.Name == args[0] }) {
				return fmt.Errorf("no node is named %q; lab ls lists them", args[0])
			}
			text, err := io.ReadAll(os.Stdin)
			if err != nil {
				return err
			}
			return machine.WriteLayer("/", map[string]machine.File{s.dir.Kubeconfig(args[0]): {Content: text, Mode: 0o600}})
		}),
	}
}
