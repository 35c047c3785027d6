package etcddata

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/etcd/etcdtest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

type controlPlane struct {
	*hosttest.Host
	keeper                              Keeper
	own                                 etcdtest.Keys
	data                                etcd.Data
	stopped, apiServerStopped, backedUp bool
}

func newControlPlane(t *testing.T, adopted bool) *controlPlane {
	files := pkitest.New(t)
	p := &controlPlane{Host: hosttest.New(t), own: etcdtest.Cluster("first", files[pki.CACert], "")}
	p.data = p.own
	p.Put(pki.CACert, string(files[pki.CACert]))
	p.Put(kubeadm.Etcd.Manifest(), "")
	p.Put(etcd.DatabasePath, "data")
	p.SetUnit(kubelet.Unit, host.UnitState{Load: "loaded", Active: "active"})
	if err := (state.Join{Format: 1, Stage: state.Joined, ControlPlane: true, Adopted: adopted}).Write(p.Machine); err != nil {
		t.Fatal(err)
	}
	p.keeper = Keeper{
		Connect:       func() (etcd.Data, error) { return p.data, nil },
		BackUp:        func(context.Context) error { p.backedUp = true; return nil },
		StopAPIServer: func(context.Context, *host.Machine) error { p.apiServerStopped = true; return nil },
		Stop: func(ctx context.Context, m *host.Machine) error {
			p.stopped = true
			over, cancel := context.WithCancel(ctx)
			cancel()
			if release, err := kubelet.Lock(over, m); err == nil {
				release()
				t.Error("the kubelet's step is free to start etcd again")
			}
			return m.Units.Stop(ctx, kubelet.Unit)
		},
	}
	return p
}

// settle fixes what a check finds, and returns the error of the next.
func (p *controlPlane) settle(t *testing.T) error {
	_ = enginetest.Fix(t, p.Machine, p.keeper.Check)
	finding, err := p.keeper.Check(t.Context(), p.View())
	if len(finding.Changes) > 0 {
		t.Fatalf("still to do: %v", finding.Changes)
	}
	return err
}

func TestEtcdThatStartedEmptyIsStoppedAndSetAside(t *testing.T) {
	p := newControlPlane(t, false)
	if err := p.settle(t); err != nil || p.stopped {
		t.Fatalf("on its own data: %v", err)
	}
	p.data = etcdtest.Empty("second")
	if err := p.settle(t); !fault.Failed(err) || !strings.Contains(err.Error(), foreignDir) || !p.stopped || p.Exists(kubeadm.EtcdMemberDir) || p.backedUp {
		t.Errorf("got %v", err)
	}
	p.data = p.own
	p.Put(etcd.DatabasePath, "put back")
	if err := p.settle(t); err != nil {
		t.Errorf("with its data back: %v", err)
	}
}

func TestDataIsOnlyRefusedWhereTheAgentCannotBeSureOrDidNotBuild(t *testing.T) {
	unseen, adopted := newControlPlane(t, false), newControlPlane(t, true)
	if err := adopted.settle(t); err != nil {
		t.Fatal(err)
	}
	for _, p := range []*controlPlane{unseen, adopted} {
		p.data = etcdtest.Empty("second")
		if err := p.settle(t); !fault.Failed(err) || !errors.Is(err, etcd.ErrForeignData) || p.stopped || !p.Exists(etcd.DatabasePath) {
			t.Errorf("got %v", err)
		}
	}
}

type silent struct{ etcd.Data }

func (silent) Get(context.Context, string) ([]byte, error) { return nil, errors.New("timed out") }

func TestSilentEtcdIsNotTakenForAnEmptyOne(t *testing.T) {
	p := newControlPlane(t, false)
	errSeen := p.settle(t)
	p.data = silent{}
	if err := errors.Join(errSeen, p.settle(t)); err != nil || p.stopped {
		t.Errorf("got %v", err)
	}
}

func TestRemovedDataStopsTheKubeletAtOnceAndLeavesEtcdRunning(t *testing.T) {
	p := newControlPlane(t, false)
	changed := make(chan struct{}, 100)
	go Watch(p.View())(t.Context(), func() { changed <- struct{}{} })
	// The watch has begun once it reports a change.
	for n := 0; len(changed) == 0; n++ {
		p.Put(fmt.Sprint(kubeadm.EtcdDataDir, "/", n), "")
		if time.Sleep(10 * time.Millisecond); n == 1000 {
			t.Fatal("the watch reports nothing")
		}
	}
	if err := os.RemoveAll(p.Path(kubeadm.EtcdMemberDir)); err != nil {
		t.Fatal(err)
	}
	if err := p.settle(t); !fault.Failed(err) || !slices.Contains(p.Calls(), "stop "+kubelet.Unit) || p.stopped || !p.apiServerStopped || !p.backedUp {
		t.Errorf("got %v, after %q", err, p.Calls())
	}
}
