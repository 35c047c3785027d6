package health

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const sandboxError = `E0101 00:00:00.000000 1 kuberuntime_sandbox.go:71] "Failed to create sandbox for pod" ` +
	`err="rpc error: code = Unknown desc = failed to get sandbox image \"pause:0\": not found" pod="kube-system/%s"`

// serve gives a component a manifest whose probe is answered with a status and a body.
func (m *machine) serve(c kubeadm.Component, status int, body string) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }))
	m.t.Cleanup(server.Close)
	m.Put(c.Manifest(), fmt.Sprintf(`spec: {containers: [{name: %s, ports: [{name: probe-port, containerPort: %d}],
  livenessProbe: {httpGet: {host: 127.0.0.1, port: probe-port, path: /healthz, scheme: HTTPS}}}]}`, c, server.Listener.Addr().(*net.TCPAddr).Port))
	return server
}

func TestStaticPodThatIsNotReadyIsQuoted(t *testing.T) {
	down := func(m *machine, c kubeadm.Component) { m.serve(c, http.StatusOK, "").Close() }
	restarted := func(m *machine, last, earlier time.Duration) {
		m.ran("kube-scheduler-me", true)
		m.ran("kube-scheduler-me", false, "panic: nil map")
		m.containers[0].Restart, m.containers[0].Created, m.containers[1].Created = true, ago(last), ago(earlier)
	}
	for name, c := range map[string]struct {
		arrange     func(*machine)
		want, noAPI string
	}{
		"all are ready": {arrange: func(*machine) {}},
		"the controller manager has a bad flag": {arrange: func(m *machine) {
			down(m, kubeadm.ControllerManager)
			m.ran("kube-controller-manager-me", false, "Error: unknown flag: --nope", "Usage:")
		}, want: "kube-controller-manager exits: unknown flag: --nope"},
		"the scheduler is up between two crashes": {arrange: func(m *machine) { restarted(m, 10*time.Second, time.Minute) }, want: "does not stay up: nil map"},
		"it has stayed up since":                  {arrange: func(m *machine) { restarted(m, time.Minute, 2*time.Minute) }},
		"it was restarted once":                   {arrange: func(m *machine) { restarted(m, time.Second, 30*time.Minute) }},
		"the node was rebooted":                   {arrange: func(m *machine) { restarted(m, time.Second, time.Minute); m.Put("/proc/uptime", "20.5 1") }},
		"it lost its Lease while the API server restarted": {arrange: func(m *machine) {
			restarted(m, 10*time.Second, time.Minute)
			m.ran("kube-apiserver-me", true)
			m.containers[2].Created = ago(20 * time.Second)
		}},
		"the kubelet can't reach the API server": {arrange: func(m *machine) {
			down(m, kubeadm.APIServer)
			m.journal = `E0101 00:00:00.1 1 mirror_client.go:139] "Failed deleting a mirror pod" err="connection refused" pod="kube-system/kube-apiserver-me"`
		}, want: "the kubelet has not started kube-apiserver"},
		"the API server lacks a file": {arrange: func(m *machine) {
			down(m, kubeadm.APIServer)
			m.ran("kube-apiserver-me", false, `E0101 00:00:00.1 1 run.go:72] "command failed" err="open /etc/audit.yaml: no such file"`)
		}, want: "open /etc/audit.yaml", noAPI: "open /etc/audit.yaml"},
		"no sandbox can be made": {arrange: func(m *machine) {
			down(m, kubeadm.Etcd)
			m.journal = fmt.Sprintf(sandboxError, "etcd-me")
		}, want: `etcd can't start: failed to get sandbox image "pause:0"`, noAPI: "pause:0"},
		"the API server is only starting": {arrange: func(m *machine) {
			m.serve(kubeadm.APIServer, http.StatusInternalServerError, "[+]ping ok\n[-]poststarthook/rbac failed")
			m.ran("kube-apiserver-me", true)
		}, want: "answers 500: [-]poststarthook/rbac failed"},
		"anonymous access is off": {arrange: func(m *machine) {
			m.serve(kubeadm.APIServer, http.StatusUnauthorized, "")
			m.ran("kube-apiserver-me", true)
		}, want: "anonymous-auth=false", noAPI: "401"},
		"a manifest is not YAML": {arrange: func(m *machine) { m.Put(kubeadm.Scheduler.Manifest(), "spec: [") }, want: "kube-scheduler.yaml"},
		"a manifest is missing":  {arrange: func(m *machine) { _ = m.Remove(kubeadm.Etcd.Manifest()) }, want: "etcd.yaml is missing"},
		"an adopted cluster has external etcd": {arrange: func(m *machine) {
			_ = m.Remove(kubeadm.Etcd.Manifest())
			m.Put(state.JoinPath, `{"format": 1, "stage": "joined", "adopted": true}`)
		}},
		"a pod has no probe, and runs": {arrange: func(m *machine) {
			m.Put(kubeadm.Scheduler.Manifest(), "spec: {containers: [{name: kube-scheduler}]}")
			m.ran("kube-scheduler-me", true)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			for _, c := range []kubeadm.Component{kubeadm.Etcd, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler} {
				m.serve(c, http.StatusOK, "ok")
			}
			c.arrange(m)
			pods := StaticPods{Node: "me", Runtime: m}
			_, err := pods.Check(t.Context(), m)
			want(t, err, c.want)
			want(t, pods.WhyNoAPI(t.Context(), m), c.noAPI)
		})
	}
}
