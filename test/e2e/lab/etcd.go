package lab

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
)

// The etcd image has no etcdctl, and every node has Python for cloud-init.
const callEtcd = `
import ssl, sys, urllib.request
pki = "/etc/kubernetes/pki/etcd/"
tls = ssl.create_default_context(cafile=pki + "ca.crt")
tls.load_cert_chain(pki + "healthcheck-client.crt", pki + "healthcheck-client.key")
body = sys.argv[2].encode() if len(sys.argv) > 2 else None
print(urllib.request.urlopen("https://127.0.0.1:2379/" + sys.argv[1], body, 10, context=tls).read().decode())
`

// EtcdVersion is what a member of etcd says of itself.
type EtcdVersion struct {
	// Server is the member's release, such as 3.6.5.
	Server string `json:"etcdserver"`
	// Cluster is the minor version that all members speak, such as 3.6.0. It rises a few seconds
	// after the last of them is upgraded.
	Cluster string `json:"etcdcluster"`
}

// EtcdVersion asks a control plane's member, and waits for it to answer.
func (n *Node) EtcdVersion(t testing.TB) EtcdVersion {
	t.Helper()
	var out string
	Eventually(t, "etcd's version on "+n.Name, func() (err error) {
		out, err = n.TryExec("python3", "-c", callEtcd, "version")
		return err
	})
	return decode[EtcdVersion](t, out)
}

// EtcdAlarm raises (ACTIVATE) or clears (DEACTIVATE) the alarm NOSPACE, through a control plane's member.
func (n *Node) EtcdAlarm(t testing.TB, action string) {
	t.Helper()
	n.Exec(t, "python3", "-c", callEtcd, "v3/maintenance/alarm", `{"action": "`+action+`", "alarm": "NOSPACE", "memberID": 1}`)
}

// WaitEtcd waits until each of the control planes sees exactly them as etcd's members, all started
// and all voting.
func (l *Lab) WaitEtcd(t testing.TB, controlPlanes ...*Node) {
	t.Helper()
	var want []string
	for _, node := range controlPlanes {
		want = append(want, fmt.Sprintf("%s [https://%s:2380] learner=false", node.PrivateDNS, node.Address))
	}
	slices.Sort(want)
	for _, node := range controlPlanes {
		Eventually(t, "etcd's members on "+node.Name, func() error {
			got, err := node.etcdMembers()
			if err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("got %q, want %q", got, want)
			}
			return err
		})
	}
}

func (n *Node) etcdMembers() ([]string, error) {
	out, err := n.TryExec("python3", "-c", callEtcd, "v3/cluster/member/list", `{"linearizable": true}`)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Members []struct {
			Name      string
			PeerURLs  []string
			IsLearner bool
		}
	}
	err = json.Unmarshal([]byte(out), &reply)
	var members []string
	for _, m := range reply.Members {
		members = append(members, fmt.Sprintf("%s %s learner=%t", m.Name, m.PeerURLs, m.IsLearner))
	}
	slices.Sort(members)
	return members, err
}
