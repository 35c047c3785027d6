package containerd

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// runtime stands in for containerd's CRI plugin.
type runtime struct {
	cri.UnimplementedRuntimeServiceServer
	cri.UnimplementedImageServiceServer
	driver   *cri.CgroupDriver // nil for containerd 1.7
	config   string
	registry func(*cri.PullImageRequest) error
	held     sync.Map
}

func (r *runtime) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	conditions := []*cri.RuntimeCondition{{Type: cri.RuntimeReady, Status: true}, {Type: cri.NetworkReady}}
	return &cri.StatusResponse{Status: &cri.RuntimeStatus{Conditions: conditions}, Info: map[string]string{"config": r.config}}, nil
}

func (r *runtime) RuntimeConfig(context.Context, *cri.RuntimeConfigRequest) (*cri.RuntimeConfigResponse, error) {
	if r.driver == nil {
		return nil, status.Error(codes.Unimplemented, "unknown method")
	}
	return &cri.RuntimeConfigResponse{Linux: &cri.LinuxRuntimeConfiguration{CgroupDriver: *r.driver}}, nil
}

func (r *runtime) PullImage(_ context.Context, request *cri.PullImageRequest) (*cri.PullImageResponse, error) {
	if err := r.registry(request); err != nil {
		return nil, err
	}
	r.held.Store(request.Image.Image, true)
	return &cri.PullImageResponse{}, nil
}

func (r *runtime) ImageStatus(_ context.Context, request *cri.ImageStatusRequest) (*cri.ImageStatusResponse, error) {
	if _, ok := r.held.Load(request.Image.Image); ok {
		return &cri.ImageStatusResponse{Image: &cri.Image{}}, nil
	}
	return &cri.ImageStatusResponse{}, nil
}

func (r *runtime) ListContainers(context.Context, *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	etcd, labels := &cri.ContainerMetadata{Name: "etcd", Attempt: 1}, map[string]string{
		"io.kubernetes.pod.name": "etcd-a", "io.kubernetes.pod.namespace": "kube-system", "io.kubernetes.pod.uid": "u1",
	}
	return &cri.ListContainersResponse{Containers: []*cri.Container{
		{Id: "old", Metadata: etcd, Labels: labels, CreatedAt: 1, State: cri.ContainerState_CONTAINER_EXITED},
		{Id: "new", Metadata: etcd, Labels: labels, CreatedAt: 2, State: cri.ContainerState_CONTAINER_RUNNING},
	}}, nil
}

type criServer interface {
	cri.RuntimeServiceServer
	cri.ImageServiceServer
}

// serve starts a daemon with r as its CRI plugin, or with none.
func serve(t *testing.T, r criServer) Client {
	// A socket's path is short, and t.TempDir puts the test's name in it.
	dir, err := os.MkdirTemp("", "cri")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	client := Client{socket: filepath.Join(dir, "s")}
	listener, err := net.Listen("unix", client.socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	if r != nil {
		cri.RegisterRuntimeServiceServer(server, r)
		cri.RegisterImageServiceServer(server, r)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return client
}

func anonymous(context.Context, string) (string, string, error) { return "", "", nil }

func TestRunningDaemonWithoutCRIIsNotReady(t *testing.T) {
	wantError(t, serve(t, nil).Ready(t.Context()), "without its CRI plugin", "disabled_plugins")

	err := Dial(t.TempDir()).Ready(t.Context())
	if wantError(t, err, "containerd to answer", "journalctl"); fault.Failed(err) {
		t.Error("a daemon that isn't up yet should be waited for")
	}
}

// With two cgroup drivers on one node, the control plane flaps.
func TestCgroupDriverInForceIsReadBack(t *testing.T) {
	const runtimes = `"runtimes": {"runc": {"options": {"SystemdCgroup": true}}, "other": {}}`
	for name, c := range map[string]struct {
		runtime *runtime
		ready   bool
	}{
		"2.x systemd":                  {&runtime{driver: cri.CgroupDriver_SYSTEMD.Enum()}, true},
		"2.x cgroupfs":                 {&runtime{driver: cri.CgroupDriver_CGROUPFS.Enum()}, false},
		"1.7 systemd":                  {&runtime{config: `{"containerd": {"defaultRuntimeName": "runc", ` + runtimes + `}}`}, true},
		"1.7, another default runtime": {&runtime{config: `{"containerd": {"defaultRuntimeName": "other", ` + runtimes + `}}`}, false},
	} {
		if err := serve(t, c.runtime).Ready(t.Context()); !c.ready {
			wantError(t, err, "cgroup driver is cgroupfs")
		} else if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPullsOverlapAndCarryCredentials(t *testing.T) {
	images := []string{"r/a:1", "r/b:1", "r/c:1"}
	var arrived sync.WaitGroup
	arrived.Add(len(images))
	client := serve(t, &runtime{registry: func(request *cri.PullImageRequest) error {
		arrived.Done()
		arrived.Wait() // no pull ends until all have begun
		if request.GetAuth().GetPassword() != "for "+request.Image.Image {
			return errors.New("401 Unauthorized")
		}
		return nil
	}})
	login := func(_ context.Context, image string) (string, string, error) { return "AWS", "for " + image, nil }
	if err := client.Pull(t.Context(), images, login); err != nil {
		t.Fatal(err)
	}
	if missing, err := client.Missing(t.Context(), images); len(missing) > 0 || err != nil {
		t.Errorf("still missing %q, %v", missing, err)
	}
}

func TestFailedPullNamesTheImageAndTheRemedyAndSparesTheRest(t *testing.T) {
	const bad = "registry.example/etcd:3"
	for cause, remedy := range map[string]string{
		bad + ": not found":                       "push it to registry.example",
		"unexpected status: 403 Forbidden":        "let this node pull from registry.example",
		"dial tcp 192.0.2.1:443: i/o timeout":     "reaches the registry registry.example",
		"write /var/lib: no space left on device": "enlarge the disk",
	} {
		client := serve(t, &runtime{registry: func(request *cri.PullImageRequest) error {
			if request.Image.Image == bad {
				return status.Errorf(codes.Unknown, "failed to pull and unpack image %q: failed to resolve reference %q: %s", bad, bad, cause)
			}
			return nil
		}})
		wantError(t, client.Pull(t.Context(), []string{bad, pause}, anonymous), "pull image "+bad+": "+cause, remedy)
		if missing, err := client.Missing(t.Context(), []string{bad, pause}); !slices.Equal(missing, []string{bad}) {
			t.Errorf("missing %q, %v", missing, err)
		}
	}
}

func TestContainersComeNewestFirst(t *testing.T) {
	got, err := serve(t, &runtime{}).Containers(t.Context())
	want := Container{ID: "new", Name: "etcd", Pod: "etcd-a", Namespace: "kube-system", Running: true, Created: time.Unix(0, 2),
		Restart: true, Log: "/var/log/pods/kube-system_etcd-a_u1/etcd/1.log"}
	if err != nil || len(got) != 2 || got[0] != want || got[1].Running {
		t.Errorf("got %+v, %v", got, err)
	}
}
