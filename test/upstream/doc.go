// Package upstream runs Kubernetes' own tests, unchanged, against a lab cluster: kubeadm's suite and
// the conformance tests. Its tests need the tags e2e and full; `make test-upstream` runs them.
package upstream
