package lab

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

// Writer makes a new ConfigMap five times a second, and remembers which the API server acknowledged.
type Writer struct {
	// name starts the name of each of its ConfigMaps, and is their label writer.
	name   string
	client *http.Client
	server string
	stop   context.CancelFunc
	// Until stopped is closed, only the goroutine that writes may use the fields below it.
	stopped      chan struct{}
	acknowledged []string
	tally        Tally
}

// StartWriter starts writing to a running cluster, and returns after the first write. It writes
// through the balancer if that is the cluster's endpoint now, and otherwise to the control plane.
func (l *Lab) StartWriter(t testing.TB) *Writer {
	t.Helper()
	return l.StartWriterEvery(t, 200*time.Millisecond)
}

// StartWriterEvery is StartWriter at another pace.
func (l *Lab) StartWriterEvery(t testing.TB, pace time.Duration) *Writer {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	w := &Writer{name: "writer-" + strings.ToLower(rand.Text()[:6]), stop: stop, stopped: make(chan struct{})}
	w.client, w.server = l.apiClient(t)
	attempts := 0
	write := func() error {
		// A write that failed may still have been stored, so no name is tried twice.
		attempts++
		name := fmt.Sprintf("%s-%d", w.name, attempts)
		_, err := w.call(http.MethodPost, configMaps, fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"writer": %q}}}`, name, w.name), 5*time.Second)
		if err == nil {
			w.acknowledged = append(w.acknowledged, name)
		}
		return err
	}
	Eventually(t, "the first write", write)
	w.tally.add(time.Now(), "")
	go func() {
		defer close(w.stopped)
		for tick := time.Tick(pace); ctx.Err() == nil; <-tick {
			problem := ""
			if err := write(); err != nil {
				problem = err.Error()
			}
			w.tally.add(time.Now(), problem)
		}
	}()
	return w
}

// Stop ends the writing, and fails the test if an acknowledged write is gone. Whether failed writes
// are acceptable is for the caller to judge.
func (w *Writer) Stop(t testing.TB) Tally {
	t.Helper()
	w.stop()
	<-w.stopped
	t.Logf("writes: %s", w.tally)
	var list struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	Eventually(t, "the list of what was written", func() error {
		body, err := w.call(http.MethodGet, configMaps+"?labelSelector=writer="+w.name, "", time.Minute)
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &list)
	})
	stored := map[string]bool{}
	for _, item := range list.Items {
		stored[item.Metadata.Name] = true
	}
	if lost := slices.DeleteFunc(slices.Clone(w.acknowledged), func(name string) bool { return stored[name] }); len(lost) > 0 {
		t.Errorf("%d of %d acknowledged writes are lost, from %s to %s", len(lost), len(w.acknowledged), lost[0], lost[len(lost)-1])
	}
	return w.tally
}

func (w *Writer) call(method, path, body string, limit time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, w.server+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := w.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusCreated {
		return nil, fmt.Errorf("%s: %.200s", reply.Status, text)
	}
	return text, err
}

// apiClient returns a client whose requests go to the cluster's endpoint as its administrator's. Like any
// of client-go's, it sends a request again only if HTTP/2 says that the server has not seen it.
func (l *Lab) apiClient(t testing.TB) (client *http.Client, server string) {
	t.Helper()
	info, err := clientcmd.Load([]byte(l.Kubectl(t, "get", "configmap", "cluster-info", "--namespace=kube-public", "--output=jsonpath={.data.kubeconfig}")))
	if err != nil {
		t.Fatal(err)
	}
	for _, cluster := range info.Clusters {
		server = cluster.Server
	}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(l.Kubectl(t, "config", "view", "--flatten")))
	if err == nil {
		config.Dial, config.Proxy = l.Network(t).Dial, http.ProxyURL(nil)
		client, err = rest.HTTPClientFor(config)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.CloseIdleConnections)
	return client, server
}
