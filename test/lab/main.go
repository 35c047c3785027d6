// Command lab runs real Kubernetes nodes on one Linux machine, with stand-ins
// for the AWS around them. See docs/contributing/lab.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
)

func main() {
	w := &workspace{}
	root := &cobra.Command{
		Use:               "lab",
		Short:             "Run real nodes on this machine, with stand-ins for AWS",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Hidden || cmd.Name() == "help" {
				return nil
			}
			return w.open()
		},
	}
	root.AddCommand(
		buildCommand(w), mirrorCommand(w), demoCommand(w), upCommand(w), downCommand(w), dirCommand(w),
		publishCommand(w), specCommand(w), launchCommand(w), groupCommand(w), lsCommand(w),
		execCommand(w), kubectlCommand(w), agentCommand(w), runCommand(w), networkCommand(w),
		powerCommand(w, "reboot", "Shut a node down cleanly and boot it again"),
		powerCommand(w, "shutdown", "Shut a node down, as EC2's stop does"),
		powerCommand(w, "poweroff", "Cut a node's power"),
		powerCommand(w, "start", "Boot a node that is powered off"),
		powerCommand(w, "terminate", "Cut a node's power for good"),
		faultCommand(w), noticeCommand(w), pushCommand(w),
		parameterCommand(w), s3Command(w), policyCommand(w), trustCommand(w), keyCommand(w), callsCommand(w),
		consoleCommand(w), dumpCommand(w), attachCommand(w), kubeconfigCommand(w), imageCommand(w), serversCommand(w), suiteCommand(w),
		internalCommand(supervisor.Command, supervisor.Serve),
		internalCommand(machine.InitCommand, machine.Init),
	)
	var code exitCode
	switch err := root.Execute(); {
	case err == nil:
	case errors.As(err, &code):
		os.Exit(int(code))
	default:
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

// internalCommand returns a hidden command, with which the lab starts itself in new namespaces.
func internalCommand(name string, run func() error) *cobra.Command {
	return &cobra.Command{Use: name, Hidden: true, RunE: func(*cobra.Command, []string) error { return run() }}
}

// exitCode is the failure of a program that has already printed its own error.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// runOnTerminal runs a program with this one's input and output, and passes its exit code on.
func runOnTerminal(cmd *exec.Cmd, err error) error {
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	var exit *exec.ExitError
	if err = cmd.Run(); errors.As(err, &exit) && exit.ExitCode() > 0 {
		return exitCode(exit.ExitCode())
	}
	return err
}

// capture runs a program and returns all that it printed.
func capture(cmd *exec.Cmd, err error) (string, error) {
	if err != nil {
		return "", err
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}
