package state

import (
	"testing"

	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func TestWhatTheDiskSays(t *testing.T) {
	const joined, adopted = `{"format": 1, "stage": "joined"}`, `{"format": 1, "stage": "joined", "adopted": true}`
	type answer struct{ inCluster, joined, adopted, runsEtcd bool }
	for name, c := range map[string]struct {
		join  string
		files []string
		want  answer
	}{
		"a new machine":                   {files: []string{kubelet.DropIn}},
		"a worker in mid-join":            {`{"format": 1, "stage": "preparing"}`, []string{kubelet.DropIn, kubeadm.KubeletConf}, answer{inCluster: true}},
		"a worker":                        {joined, []string{kubelet.DropIn, kubeadm.KubeletConf}, answer{inCluster: true, joined: true}},
		"a control plane":                 {joined, []string{kubeadm.KubeletConf, kubeadm.Etcd.Manifest()}, answer{inCluster: true, joined: true, runsEtcd: true}},
		"a node that kubeadm built":       {"", []string{kubeadm.KubeletConf}, answer{inCluster: true, adopted: true}},
		"the same, once adopted":          {adopted, []string{kubeadm.KubeletConf}, answer{inCluster: true, joined: true, adopted: true}},
		"a node with a damaged state":     {`{"form`, []string{kubelet.DropIn, kubeadm.KubeletConf}, answer{inCluster: true}},
		"restored data, and nothing else": {"", []string{kubeadm.EtcdMemberDir}, answer{inCluster: true}},
	} {
		h := hosttest.New(t)
		h.Put(JoinPath, c.join)
		for _, file := range c.files {
			h.Put(file, "")
		}
		if got := (answer{InCluster(h), HasJoined(h), Adopted(h), RunsEtcd(h)}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
