package main

import (
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubeconfig"
)

// longestTTL keeps credentials short-lived: Kubernetes can't revoke a certificate.
const longestTTL = 24 * time.Hour

func kubeconfigCommand() *cobra.Command {
	var request kubeconfig.Request
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig with short-lived credentials",
		Long: `Print a kubeconfig with a new client certificate, signed by the cluster's CA.
Run it as root on a control plane. It needs neither AWS nor the API server.`,
		Example: `  sudo agent kubeconfig > admin.yaml

  # For a Session Manager port forward from local port 6443:
  sudo agent kubeconfig --server https://127.0.0.1:6443 --ttl 8h`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if request.Validity < time.Minute || request.Validity > longestTTL {
				return usageError("--ttl is %s; it must be from 1m to 24h", request.Validity)
			}
			if u, err := url.Parse(request.Server); request.Server != "" && (err != nil || u.Scheme != "https" || u.Hostname() == "") {
				return usageError("--server is %q; it must be like https://127.0.0.1:6443", request.Server)
			}
			if request.User == "" || request.Cluster == "" {
				return usageError("--user and --name can't be empty")
			}
			config, err := kubeconfig.Issue(host.Local().View(), request)
			if err != nil {
				return err
			}
			_, err = c.OutOrStdout().Write(config)
			return err
		},
	}
	flags := command.Flags()
	flags.DurationVar(&request.Validity, "ttl", time.Hour, "how long the credentials last, up to 24h")
	flags.StringVar(&request.Server, "server", "", "the API server's URL (default: the cluster's endpoint)")
	flags.StringVar(&request.User, "user", "nodeboot-operator", "the user's name, as RBAC and audit logs see it")
	flags.StringArrayVar(&request.Groups, "group", []string{kubeconfig.AdminGroup}, "a group of the user; may be repeated")
	flags.StringVar(&request.Cluster, "name", "nodeboot", "the name of the cluster and the context in the file")
	return command
}
