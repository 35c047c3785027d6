package lab

import (
	"strings"
	"testing"
	"time"
)

// The replicas never share a node, and prefer workers. The sleep before a stop gives kube-proxy time
// to take the pod out of the Service.
const probedService = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: probed, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: probed}}
  template:
    metadata: {labels: {app: probed}}
    spec:
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: probed}}}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]}
      containers:
        - name: httpd
          image: docker.io/library/busybox:lab
          command: [sh, -c, "echo ok >/tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
---
apiVersion: v1
kind: Service
metadata: {name: probed, namespace: default}
spec:
  selector: {app: probed}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: probed, namespace: default}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: probed}}
`

const probeLog = "/run/prober.log"

// probe writes a line for each request: the time, and the problem if there was one. Each request has
// a new connection, so that it follows the Service's endpoints as they are then.
const probe = `
import datetime, http.client, sys, time
log = open(sys.argv[2], "w", buffering=1)
while True:
    connection = http.client.HTTPConnection(sys.argv[1], timeout=5)
    try:
        connection.request("GET", "/")
        reply = connection.getresponse()
        problem = "" if reply.read() == b"ok\n" else f"a wrong reply, with status {reply.status}"
    except Exception as e:
        problem = repr(e)
    connection.close()
    log.write(f"{datetime.datetime.now(datetime.timezone.utc).isoformat()} {problem}\n")
    time.sleep(0.2)
`

// Prober requests a Service five times a second.
type Prober struct {
	from *Node
}

// StartProber deploys the Service default/probed, with two replicas and a budget that keeps one, so it
// needs two nodes. Once that answers, a systemd unit on the node from starts to request it. The unit
// outlives drains and restarts of the kubelet, but not a reboot.
func (l *Lab) StartProber(t testing.TB, from *Node) *Prober {
	t.Helper()
	l.Apply(t, probedService)
	l.WaitKubectl(t, "2", "get", "deployment", "probed", "--output=jsonpath={.status.readyReplicas}")
	address := l.Kubectl(t, "get", "service", "probed", "--output=jsonpath={.spec.clusterIP}")
	// Twenty requests all but surely reach both replicas, so the routes to both are there.
	Eventually(t, "the Service to answer on "+from.Name, func() error {
		_, err := from.TryExec("curl", "--silent", "--show-error", "--fail", "--fail-early", "--noproxy", "*", "--max-time", "2", "http://"+address+"/?[1-20]")
		return err
	})
	from.WriteFile(t, "/run/prober.py", probe)
	from.Exec(t, "rm", "--force", probeLog)
	from.Exec(t, "systemd-run", "--quiet", "--unit=prober", "python3", "/run/prober.py", address, probeLog)
	Eventually(t, "the first request", func() error {
		_, err := from.TryExec("test", "-s", probeLog)
		return err
	})
	return &Prober{from}
}

// Stop ends the requests, and leaves the Service. It fails the test if the unit had ended before.
// Whether failed requests are acceptable is for the caller to judge.
func (p *Prober) Stop(t testing.TB) Tally {
	t.Helper()
	var tally Tally
	for line := range strings.Lines(p.from.Shell(t, "systemctl is-active prober >&2; systemctl stop prober; cat "+probeLog)) {
		stamp, problem, _ := strings.Cut(strings.TrimSpace(line), " ")
		ended, err := time.Parse(time.RFC3339, stamp)
		if err != nil {
			t.Fatalf("%s on %s: %v", probeLog, p.from.Name, err)
		}
		tally.add(ended, problem)
	}
	t.Logf("requests to the Service: %s", tally)
	return tally
}
