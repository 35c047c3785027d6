package containerd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// busyRuntime has a pod with two sandboxes, its namesake in another namespace, and some images.
type busyRuntime struct {
	runtime
	images []*cri.Image
	done   []string
}

func (r *busyRuntime) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	etcd := &cri.PodSandboxMetadata{Namespace: "kube-system", Name: "etcd-a"}
	return &cri.ListPodSandboxResponse{Items: []*cri.PodSandbox{
		{Id: "first", Metadata: etcd}, {Id: "second", Metadata: etcd}, {Id: "namesake", Metadata: &cri.PodSandboxMetadata{Namespace: "shop", Name: "etcd-a"}},
	}}, nil
}

func (r *busyRuntime) ListContainers(ctx context.Context, request *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	reply, err := r.runtime.ListContainers(ctx, request)
	reply.Containers[0].ImageRef = "sha256:etcd" // the one that has ended
	reply.Containers = append(reply.Containers, &cri.Container{
		Id: "namesake", State: cri.ContainerState_CONTAINER_RUNNING,
		Labels: map[string]string{"io.kubernetes.pod.name": "etcd-a", "io.kubernetes.pod.namespace": "shop"},
	})
	return reply, err
}

func (r *busyRuntime) PodSandboxStatus(context.Context, *cri.PodSandboxStatusRequest) (*cri.PodSandboxStatusResponse, error) {
	return &cri.PodSandboxStatusResponse{Info: map[string]string{"info": `{"image": "r/pause:1"}`}}, nil
}

func (r *busyRuntime) StopContainer(_ context.Context, request *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	r.done = append(r.done, fmt.Sprint("stop ", request.ContainerId, " in ", request.Timeout))
	return &cri.StopContainerResponse{}, nil
}

func (r *busyRuntime) RemovePodSandbox(_ context.Context, request *cri.RemovePodSandboxRequest) (*cri.RemovePodSandboxResponse, error) {
	r.done = append(r.done, "remove "+request.PodSandboxId)
	return &cri.RemovePodSandboxResponse{}, nil
}

func (r *busyRuntime) ImageStatus(_ context.Context, request *cri.ImageStatusRequest) (*cri.ImageStatusResponse, error) {
	for _, image := range r.images {
		if image.Id == request.Image.Image || slices.Contains(image.RepoTags, request.Image.Image) {
			return &cri.ImageStatusResponse{Image: image}, nil
		}
	}
	return &cri.ImageStatusResponse{}, nil
}

func (r *busyRuntime) RemoveImage(_ context.Context, request *cri.RemoveImageRequest) (*cri.RemoveImageResponse, error) {
	r.done = append(r.done, "remove "+request.Image.Image)
	return &cri.RemoveImageResponse{}, nil
}

func TestRemovePodStopsGracefullyAndRemovesEverySandboxOfThatPodOnly(t *testing.T) {
	r := &busyRuntime{}
	err := serve(t, r).RemovePod(t.Context(), "kube-system", "etcd-a", 7*time.Second)
	if got := strings.Join(r.done, ", "); err != nil || got != "stop new in 7, remove first, remove second" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyImagesWithNoUseAndNoOtherNameAreRemoved(t *testing.T) {
	r := &busyRuntime{images: []*cri.Image{
		{Id: "sha256:etcd", RepoTags: []string{"r/etcd:1"}},
		{Id: "sha256:pause", RepoTags: []string{"r/pause:1"}},
		{Id: "sha256:dns", RepoTags: []string{"r/dns:1", "r/dns:2"}},
		{Id: "sha256:proxy", RepoTags: []string{"r/proxy:1"}},
	}}
	left, err := serve(t, r).RemoveUnused(t.Context(), []string{"r/etcd:1", "r/pause:1", "r/dns:1", "r/proxy:1", "r/absent:1"})
	if err != nil || !slices.Equal(left, []string{"r/etcd:1", "r/pause:1"}) || !slices.Equal(r.done, []string{"remove r/proxy:1"}) {
		t.Errorf("left %q after %q: %v", left, r.done, err)
	}
}
