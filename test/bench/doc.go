// Package bench races nodeboot against bare scripts and Ansible playbooks, on the same baked
// lab image. `make bench` runs it, and docs/performance.md has the method and the results.
//
// It measures, and fails only if a contender doesn't do its job.
package bench
