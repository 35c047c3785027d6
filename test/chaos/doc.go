// Package chaos kills lab nodes, and their agents, while they found, join or upgrade a cluster, and checks
// that each cluster comes out whole. Its tests need the tag e2e; `make chaos` runs them all.
package chaos
