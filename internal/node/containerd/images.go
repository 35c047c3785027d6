package containerd

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
)

const (
	parallelPulls = 6
	pullLimit     = 15 * time.Minute
)

// Login returns the credentials for an image, or two empty strings if it needs none.
type Login func(ctx context.Context, image string) (username, password string, err error)

// Missing returns those of the images that the runtime doesn't hold.
func (c Client) Missing(ctx context.Context, images []string) (missing []string, err error) {
	err = c.call(ctx, callLimit, func(ctx context.Context, conn *grpc.ClientConn) error {
		for _, image := range images {
			reply, err := cri.NewImageServiceClient(conn).ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: image}})
			if err != nil {
				return fmt.Errorf("look for image %s: %w", image, plain(err))
			}
			if reply.Image == nil {
				missing = append(missing, image)
			}
		}
		return nil
	})
	return missing, err
}

// Pull pulls images at the same time. It goes through CRI, as the kubelet does, so the mirrors
// apply and the pause image is pinned. One that fails doesn't stop the others.
func (c Client) Pull(ctx context.Context, images []string, login Login) error {
	return c.call(ctx, pullLimit, func(ctx context.Context, conn *grpc.ClientConn) error {
		errs := make([]error, len(images))
		var pulls errgroup.Group
		pulls.SetLimit(parallelPulls)
		for i, image := range images {
			pulls.Go(func() error {
				errs[i] = pull(ctx, cri.NewImageServiceClient(conn), image, login)
				return nil
			})
		}
		_ = pulls.Wait()
		// Return the error of the first image in the list, not of the first to fail, so that status
		// doesn't flicker.
		return cmp.Or(errs...)
	})
}

func pull(ctx context.Context, service cri.ImageServiceClient, image string, login Login) error {
	request := &cri.PullImageRequest{Image: &cri.ImageSpec{Image: image}}
	username, password, err := login(ctx, image)
	if err != nil {
		return fmt.Errorf("pull image %s: %w", image, err)
	}
	if username != "" {
		request.Auth = &cri.AuthConfig{Username: username, Password: password}
	}
	if _, err = service.PullImage(ctx, request); err == nil {
		return nil
	}
	// containerd repeats the image's name at each level, and the cause comes last.
	cause := plain(err).Error()
	if i := strings.LastIndex(cause, `"`+image+`": `); i >= 0 {
		cause = cause[i+len(image)+len(`"": `):]
	}
	trouble := fault.Wait("pull image %s: %s", image, cause)
	switch registry, _, _ := strings.Cut(image, "/"); {
	case strings.HasSuffix(cause, "not found"):
		return trouble.Hint("push it to %s, or correct the version, kubernetes.imageRepository or containerd.mirrors", registry)
	case strings.Contains(cause, "Unauthorized"), strings.Contains(cause, "Forbidden"), strings.Contains(cause, "access denied"):
		return trouble.Hint("let this node pull from %s; for ECR, give its role AmazonEC2ContainerRegistryPullOnly", registry)
	case strings.Contains(cause, "no space left"):
		return trouble.Hint("free or enlarge the disk that holds /var/lib/containerd")
	default:
		return trouble.Hint("check that this node reaches the registry %s, or set containerd.mirrors or proxy", registry)
	}
}
