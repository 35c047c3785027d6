package main

import (
	"github.com/nodeboot/nodeboot/test/lab/internal/githost"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/spf13/cobra"
	"path/filepath"
)

func (s *session) pushDemo() error {
	_, err := supervisor.Call[string](s.Client, "Push", githost.Push{
		Repository: "demo", Branch: "main", Dir: filepath.Join(s.checkout, "test/lab/demo/repository"),
	})
	return err
}
func demoCommand(w *workspace) *cobra.Command { return &cobra.Command{Use: "demo"} }
