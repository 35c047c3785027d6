package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
)

const (
	// callLimit bounds the calls that do no slow work.
	callLimit   = 10 * time.Second
	journalHint = "see why: journalctl -u containerd -n 30"
)

// Client talks to containerd over CRI. Each call makes its own connection, so there is nothing
// to close, and no backoff to sit out after containerd has restarted.
type Client struct{ socket string }

// Dial returns the client of the machine whose files lie under root.
func Dial(root string) Client { return Client{socket: filepath.Join(root, Socket)} }

func (c Client) call(ctx context.Context, limit time.Duration, do func(context.Context, *grpc.ClientConn) error) error {
	conn, err := grpc.NewClient("unix://"+c.socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return do(ctx, conn)
}

// Ready returns nil if the runtime can run the kubelet's pods. An active unit doesn't say that:
// containerd stays up when its CRI plugin is disabled or fails to load.
func (c Client) Ready(ctx context.Context) error {
	return c.call(ctx, callLimit, func(ctx context.Context, conn *grpc.ClientConn) error {
		runtime := cri.NewRuntimeServiceClient(conn)
		reply, err := runtime.Status(ctx, &cri.StatusRequest{Verbose: true})
		if status.Code(err) == codes.Unimplemented {
			return fault.Fail("containerd is running without its CRI plugin").
				Hint("look for disabled_plugins in %s and its imports, or %s", ConfigFile, journalHint)
		}
		if err != nil {
			return fault.Wait("containerd to answer on %s: %w", Socket, plain(err)).Hint(journalHint)
		}
		for _, condition := range reply.GetStatus().GetConditions() {
			if condition.Type == cri.RuntimeReady && !condition.Status {
				return fault.Wait("containerd to be ready: %s", condition.Message).Hint(journalHint)
			}
		}
		systemd, err := usesSystemd(ctx, runtime, reply.Info["config"])
		if err != nil {
			return fmt.Errorf("read containerd's cgroup driver: %w", plain(err))
		}
		if !systemd {
			return fault.Fail("containerd's cgroup driver is cgroupfs, and the kubelet's is systemd").
				Hint("set SystemdCgroup for the default runtime; `containerd config dump` shows what is in force")
		}
		return nil
	})
}

func usesSystemd(ctx context.Context, runtime cri.RuntimeServiceClient, config string) (bool, error) {
	reply, err := runtime.RuntimeConfig(ctx, &cri.RuntimeConfigRequest{})
	if status.Code(err) != codes.Unimplemented {
		return reply.GetLinux().GetCgroupDriver() == cri.CgroupDriver_SYSTEMD, err
	}
	// containerd 1.7 has no such call, but its verbose status holds the settings in force.
	var effective struct {
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	err = json.Unmarshal([]byte(config), &effective)
	return effective.Containerd.Runtimes[effective.Containerd.DefaultRuntimeName].Options.SystemdCgroup, err
}

// plain drops gRPC's "rpc error: code = ... desc =" from a message.
func plain(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return errors.New(s.Message())
	}
	return err
}
