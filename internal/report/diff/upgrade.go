package diff

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodeboot/nodeboot/internal/revision"
)

// fromVersion returns the version that the cluster runs, or else the one that its spec names, or "".
func (p *page) fromVersion() string {
	return cmp.Or(p.Standing.Account.ControlPlanes.Kubernetes, p.base.Kubernetes.Version)
}

// minorStep reports whether the upgrade changes the minor version, or may, since the present one is unknown.
func (p *page) minorStep() bool {
	return p.fromVersion() == "" || revision.MinorSteps(p.fromVersion(), p.Upgrade()) != 0
}

// upgrade lists an upgrade's stages, by the names that agent rollout status shows.
func (p *page) upgrade(ctx context.Context) {
	version := p.Upgrade()
	if version == "" {
		return
	}
	running := p.Running(ctx)
	passed, later := []string{"flags and feature gates"}, []string{"etcd's health", "removed APIs in use"}
	check := func(known bool, what string) {
		if known {
			passed = append(passed, what)
		} else {
			later = append(later, what)
		}
	}
	check(running.Kubernetes != "", "the step between versions")
	check(running.Etcd != "", "etcd's version")
	if p.minorStep() {
		check(running.OldestKubelet != "", "the kubelets' skew")
	}

	var lines []string
	stage := func(name, what string) { lines = append(lines, fmt.Sprintf("%-14s  %s", name, what)) }
	stage("checks", "Passed here: "+and(passed)+".")
	stage("", "Left to the steward: "+and(later)+".")
	stage("download", "Each node fetches and verifies what it needs, if its disk has room.")
	if p.New.Backup.Enabled {
		stage("backup", "The steward takes a backup.")
	} else {
		stage("backup", "None is taken, since backup.enabled is false.")
	}
	if floor := revision.EtcdFloor(running.Etcd, revision.EtcdFor(running.Etcd, version, p.New)); floor != "" {
		stage("etcd", fmt.Sprintf("Each member goes from %s to %s, before etcd's next minor version.", running.Etcd, floor))
	}
	drain := "without a drain"
	if p.minorStep() {
		drain = "each after a drain"
	}
	stage("control-planes", "Their static pods, one node at a time.")
	stage("add-ons", "kube-proxy and CoreDNS.")
	stage("kubelets", "The control planes' kubelets, "+drain+".")
	stage("workers", "Their kubelets, "+drain+".")
	p.section(fmt.Sprintf("Kubernetes, from %s to %s", cmp.Or(p.fromVersion(), "what the nodes run"), version), lines, nil)
}
