// Package bench races nodeboot against a bare script and an Ansible playbook, on the same baked
// lab image. `make bench` runs it, and docs/performance.md has the method and the results.
//
// It measures, and fails only if a contender doesn't build its cluster.
package bench
