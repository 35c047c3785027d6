// Command agent makes an EC2 instance a node of a kubeadm cluster, and keeps it one.
//
// This package holds flags and wiring only, one file a command.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/nodeboot/nodeboot/internal/report/redact"
)

func main() {
	// client-go logs errors that it also returns, or that a step meets and shows by itself.
	klog.SetLogger(logr.Discard())
	// Commands inherit the agent's environment, and may print it.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		if proxy := os.Getenv(name); proxy != "" {
			redact.Remember(redact.Find(proxy)...)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := execute(ctx, rootCommand())
	stop()
	os.Exit(code)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "agent",
		Short: "Make this EC2 instance a Kubernetes node, and keep it one",
		Long: `agent makes an EC2 instance a node of a kubeadm cluster, and keeps it one.

Exit codes: 0 as it should be, 1 failed or invalid, 2 wrong usage,
3 not there yet (still working, or plan found changes).`,
		Example:       "  agent status",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	group(root, "On a node:",
		runCommand(),
		planCommand(),
		applyCommand(),
		guardCommand(),
		stopPodsCommand(),
		mountDisksCommand(),
		kubeconfigCommand(),
		statusCommand(),
		logsCommand(),
		bundleCommand(),
		resetCommand(),
		backupCommand(),
		restoreCommand(),
	)
	group(root, anywhere,
		validateCommand(),
		renderCommand(),
		schemaCommand(),
		diffCommand(),
		publishCommand(),
		specCommand(),
		rolloutCommand(),
		fleetCommand(),
		versionCommand(),
	)
	group(root, "On a machine that is to become a node or an image:",
		installCommand(),
		bakeCommand(),
	)
	keepToLinux(root, runtime.GOOS)
	return root
}

func group(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, c := range commands {
		c.GroupID = title
		root.AddCommand(c)
	}
}
