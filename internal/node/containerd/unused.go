package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// RemoveUnused removes those of the images that no container or sandbox uses, not even one that has
// ended. It returns those that are still in use, which a later call may remove.
//
// CRI removes an image under all its names. So one that also has a name outside the list is kept, and
// not returned.
func (c Client) RemoveUnused(ctx context.Context, images []string) (left []string, err error) {
	err = c.call(ctx, 2*time.Minute, func(ctx context.Context, conn *grpc.ClientConn) error {
		service := cri.NewImageServiceClient(conn)
		find := func(name string) (*cri.Image, error) {
			reply, err := service.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: name}})
			if err != nil {
				return nil, fmt.Errorf("look for image %s: %w", name, plain(err))
			}
			return reply.Image, nil
		}
		// One image has many spellings, so those in use are compared by their IDs.
		names, err := imagesInUse(ctx, cri.NewRuntimeServiceClient(conn))
		if err != nil {
			return err
		}
		used := map[string]bool{}
		for _, name := range names {
			image, err := find(name)
			if err != nil {
				return err
			}
			used[image.GetId()] = true
		}
		for _, name := range images {
			switch image, err := find(name); {
			case err != nil:
				return err
			case image == nil, slices.ContainsFunc(image.RepoTags, func(tag string) bool { return !listed(images, tag) }):
			case used[image.Id]:
				left = append(left, name)
			default:
				if _, err := service.RemoveImage(ctx, &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: name}}); err != nil {
					return fmt.Errorf("remove image %s: %w", name, plain(err))
				}
			}
		}
		return nil
	})
	if err != nil {
		return images, err
	}
	return left, nil
}

// listed reports whether a tag, as containerd spells it, is among the images.
func listed(images []string, tag string) bool {
	return slices.ContainsFunc(images, func(name string) bool { return tag == name || tag == "docker.io/"+name })
}

// imagesInUse returns the names or IDs of the images of all containers and sandboxes.
func imagesInUse(ctx context.Context, runtime cri.RuntimeServiceClient) ([]string, error) {
	containers, err := runtime.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", plain(err))
	}
	var names []string
	for _, container := range containers.Containers {
		names = append(names, container.ImageRef, container.GetImage().GetImage())
	}
	pods, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", plain(err))
	}
	for _, pod := range pods.Items {
		// CRI has no field for a sandbox's image, but containerd's verbose status names it.
		reply, err := runtime.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: pod.Id, Verbose: true})
		if err != nil {
			return nil, fmt.Errorf("inspect pod %s: %w", pod.GetMetadata().GetName(), plain(err))
		}
		var info struct{ Image string }
		if json.Unmarshal([]byte(reply.Info["info"]), &info) == nil {
			names = append(names, info.Image)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" }), nil
}
