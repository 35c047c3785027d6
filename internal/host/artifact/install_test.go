package artifact

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

// archive returns a .tar.gz in which each file holds its own name.
func archive(t *testing.T, entries ...tar.Header) string {
	var buffer bytes.Buffer
	zipper := gzip.NewWriter(&buffer)
	writer := tar.NewWriter(zipper)
	for _, entry := range entries {
		if entry.Typeflag == 0 {
			entry.Size = int64(len(entry.Name))
		}
		err := writer.WriteHeader(&entry)
		if err == nil {
			_, err = writer.Write([]byte(entry.Name[:entry.Size]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(writer.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return buffer.String()
}

func wantPrograms(t *testing.T, h *hosttest.Host, want ...string) {
	t.Helper()
	entries, _ := h.ReadDir(binDir)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", binDir, got, want)
	}
}

func TestBadDownloadIsRefusedByNameAndTheNextSucceeds(t *testing.T) {
	for cause, mishap := range map[string]http.HandlerFunc{
		"its SHA-256 is": func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "new kubelat") },
		"cut off after 3 bytes": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "11")
			_, _ = fmt.Fprint(w, "new")
		},
	} {
		t.Run(cause, func(t *testing.T) {
			h, m, kubelet, kubeadm := hosttest.New(t), newMirror(t), Kubelet("1.34.3"), Kubeadm("1.34.3")
			h.Put(kubelet.Path, "old kubelet")
			m.publish(kubelet.ID, "new kubelet")
			m.publish(kubeadm.ID, "new kubeadm")
			m.once(kubelet.ID, mishap)
			downloader := Downloader{Mirror: m.URL}

			err := downloader.Install(t.Context(), h.Machine, kubelet, kubeadm)
			wantError(t, err, "refused "+kubelet.ID.String(), cause)
			wantPrograms(t, h, "kubeadm", "kubelet")
			if fault.Failed(err) || h.Get(kubelet.Path) != "old kubelet" {
				t.Fatalf("failed for good: %t; the kubelet is %q", fault.Failed(err), h.Get(kubelet.Path))
			}
			if err := downloader.Install(t.Context(), h.Machine, kubelet); err != nil || h.Get(kubelet.Path) != "new kubelet" {
				t.Fatalf("the next try gave %v, and %q", err, h.Get(kubelet.Path))
			}
		})
	}
}

func TestArchiveGivesOnlyItsExecutablesAndOnlyBesideTheProgram(t *testing.T) {
	h, m, p := hosttest.New(t), newMirror(t), Containerd()
	m.publish(p.ID, archive(t,
		tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755},
		tar.Header{Name: "bin/containerd", Mode: 0o4755},
		tar.Header{Name: "../../ctr", Mode: 0o755},
		tar.Header{Name: "LICENSE", Mode: 0o644},
		tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "ctr", Mode: 0o777},
	))
	if err := (Downloader{Mirror: m.URL}).Install(t.Context(), h.Machine, p); err != nil {
		t.Fatal(err)
	}
	wantPrograms(t, h, "containerd", "ctr")
	if info, err := h.Stat(p.Path); err != nil || info.Mode() != 0o755 || h.Get(p.Path) != "bin/containerd" {
		t.Errorf("containerd is %v, %v", info, err)
	}
}

func TestBrokenArchiveInstallsNoneOfItsFiles(t *testing.T) {
	whole := archive(t, tar.Header{Name: "ctr", Mode: 0o755}, tar.Header{Name: "containerd", Mode: 0o755})
	for want, content := range map[string]string{
		"holds no program named containerd": archive(t, tar.Header{Name: "ctr", Mode: 0o755}),
		"unpack containerd/":                whole[:len(whole)*2/3],
	} {
		h, m := hosttest.New(t), newMirror(t)
		m.publish(Containerd().ID, content)
		wantError(t, Downloader{Mirror: m.URL}.Install(t.Context(), h.Machine, Containerd()), want)
		wantPrograms(t, h)
	}
}

func TestRecordSavesRunningAProgramUntilItIsReplaced(t *testing.T) {
	h, version := hosttest.New(t), "v1.34.3"
	h.Put("/usr/bin/kubeadm", "from a package")
	h.Handle(h.Path("/usr/bin/kubeadm"), func(c host.Command) (string, error) {
		if c.Args[0] == "version" {
			return version + "+dirty\n", nil
		}
		return "registry.k8s.io/kube-proxy:" + c.Args[len(c.Args)-1] + "\n", nil
	})
	record, err := Record(t.Context(), h)
	if err = errors.Join(err, h.Write(record)); err != nil {
		t.Fatal(err)
	}
	h.Calls()

	images, err := KubeadmImages(t.Context(), h)
	if got := Inspect(t.Context(), h); err != nil || got != (Inventory{Kubernetes: "v1.34.3"}) || !slices.Equal(images, []string{"registry.k8s.io/kube-proxy:v1.34.3"}) {
		t.Errorf("got %+v, %q, %v", got, images, err)
	}
	if calls := h.Calls(); len(calls) > 0 {
		t.Errorf("ran %q", calls)
	}

	version = "v1.35.0"
	h.Put("/usr/bin/kubeadm", "upgraded by its owner")
	if got := Inspect(t.Context(), h).Kubernetes; got != version {
		t.Errorf("after an upgrade, got %s", got)
	}
}

func TestImageHoldsItsNewestManifests(t *testing.T) {
	h := hosttest.New(t)
	if err := h.Write(slices.Concat(Baked(calico("v3.9.0").ID, nil), Baked(calico("v3.32.1").ID, nil))...); err != nil {
		t.Fatal(err)
	}
	if got := NewestBaked(h, "calico"); got != "v3.32.1" {
		t.Errorf("got %+v", got)
	}
}
