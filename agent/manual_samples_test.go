package main

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/launch"
	"github.com/nodeboot/nodeboot/internal/node/turn"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
	"github.com/nodeboot/nodeboot/internal/report/status"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/steps"
)

// This file makes the manual's samples of a cluster with one worker whose pod traffic is dropped.
// The steps and the layout are the real ones. The times are typical of the lab.

var (
	sampleTime  = time.Date(2027, 1, 15, 3, 12, 0, 0, time.UTC)
	sampleTimes = map[string]time.Duration{
		"identity": 13, "spec": 123, "status-tag": 9, "hostname": 158, "clock": 268, "files": 24, "packages": 18, "sysctls": 45,
		"guard": 55, "stop-pods": 410, "pod-imds": 459, "containerd": 416, "images": 32, "kubelet": 423, "in-service": 21,
		"join": 9100, "registered": 527, "ready": 4000, "certificates": 1, "leaving": 34, "ended-pods": 35, "services": 7,
	}
)

func sampleWorker(t *testing.T) checkpoint.Record {
	cluster, err := spec.Parse("sample", []byte("name: demo"))
	if err != nil {
		t.Fatal(err)
	}
	config, view := sampleNode(t, cluster, "worker"), hosttest.New(t).View()
	e := &steps.Env{Config: config, View: view, Kube: kube.New(view, "/none", ""), Join: config.Joiner()}
	e.Join.Rendezvous = join.InSSM(nil, false, rendezvous.Candidate{})

	r := checkpoint.Record{AgentVersion: "9ce6349", Resolved: true, Identity: checkpoint.Identity{
		InstanceID: "i-0b2bdf5f63784fbe2", Zone: "eu-west-1b", Address: "10.0.2.10", NodeName: "ip-10-0-2-10.eu-west-1.compute.internal",
		Cluster: "demo", ClusterID: "b15e70a6417aaf3c", Profile: "worker", Role: "worker",
		Revision: "52be4d10", Kubernetes: "1.36.8", Kubelet: "1.36.8", Containerd: "2.3.7",
	}}
	for _, step := range slices.Concat(daemonSteps(new(daemon.Poller), new(launch.Keeper), new(turn.Runner)), steps.Node(e)) {
		s := engine.Status{Name: step.Name, Advisory: step.Advisory, Health: step.Health, State: engine.Done}
		s.Finished = s.Started.Add(sampleTimes[step.Name] * time.Millisecond)
		if s.Name == "pod-network" {
			s.State, s.Since, s.Error = engine.Waiting, sampleTime.Add(-42*time.Second), &engine.Problem{
				Message: "other nodes answer at their own addresses, but not over the pod network's VXLAN",
				Hint:    "allow UDP 4789 between all nodes, in security groups, network ACLs and host firewalls",
			}
		}
		r.Steps = append(r.Steps, s)
	}
	return r
}

func sampleStatus(t *testing.T) string {
	return status.Report{State: status.Waiting, Time: sampleTime, DaemonRunning: true, Record: sampleWorker(t)}.Screen(false)
}

func sampleFleet(t *testing.T) (screen string) {
	const steward = "i-08b41b37ebcc10f90"
	broken := sampleWorker(t)
	synctest.Test(t, func(t *testing.T) {
		account := awstest.New()
		account.Parameters.Set("/nodeboot/demo/id", broken.ClusterID)
		report := func(id, profile string, steps []engine.Status) {
			r := broken
			r.Profile, r.Steps = profile, steps
			tag := fleet.Summarize(r, "")
			tag.Written = time.Now()
			account.SetInstance(ec2.Instance{ID: id, State: ec2.Running, Tags: map[string]string{ec2.ClusterTag: "demo", ec2.StatusTag: tag.String()}})
		}
		time.Sleep(time.Until(sampleTime) - 20*time.Minute)
		report(steward, "control-plane", nil)
		report("i-0b3088e172536a78c", "worker", nil)
		health := rendezvous.Health{Cluster: "demo", Author: steward, Healthy: true, LastBackup: time.Now()}
		for _, c := range [][2]string{
			{"steward", steward}, {"writes", "accepted"}, {"etcd", "1 of 1 members"}, {"controllers", "at work"}, {"addons", "working"}, {"last-backup"},
		} {
			health.Checks = append(health.Checks, rendezvous.Check{Step: c[0], Note: c[1], State: string(engine.Done)})
		}

		time.Sleep(time.Until(sampleTime) - 30*time.Second)
		report(broken.InstanceID, "worker", broken.Steps)
		parameters := ssm.New(account.Session())
		if err := rendezvous.New(parameters, "/nodeboot/demo").Records(broken.ClusterID).PutHealth(t.Context(), health); err != nil {
			t.Fatal(err)
		}

		time.Sleep(time.Until(sampleTime))
		result, err := fleet.Query{Cluster: "demo", Count: 1}.Run(t.Context(), ec2.New(account.Session()), parameters)
		if err != nil {
			t.Fatal(err)
		}
		screen = result.Screen(false)
	})
	return screen
}
