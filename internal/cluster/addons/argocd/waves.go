package argocd

import (
	_ "embed"
	"fmt"
	"math"
	"time"
)

//go:embed health.lua
var healthScript string

// applicationHealth returns a health check for Applications, for which Argo CD has none of its own.
// With it, a sync wave waits for its child Applications, for at most timeout each.
func applicationHealth(timeout time.Duration) string {
	return fmt.Sprintf("local timeoutSeconds = %.0f\n%s", math.Ceil(timeout.Seconds()), healthScript)
}
