// Package disks puts a node's data on instance store, and mounts its EBS data volumes.
//
// It formats only what is blank, and notes that it is about to, so that it can tell its own unfinished work from
// somebody's data. What it has taken into use is the [Layout], which a unit mounts at boot. Until all of that is
// mounted, systemd starts neither containerd nor the kubelet.
package disks

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/distro"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Step names the step that runs a [Keeper]. A boot takes the same lock.
const Step = "disks"

// EC2 is the part of [ec2.Client] that a Keeper uses.
type EC2 interface {
	Attachments(ctx context.Context, instance string) (map[string]string, error)
	Volume(ctx context.Context, id string) (ec2.Volume, error)
}

// Keeper makes a node's disks follow its profile.
type Keeper struct {
	Disks                    spec.Disks
	InstanceID, InstanceType string
	EC2                      EC2
	// Env is added to the package manager's environment.
	Env []string

	// atBoot says that there is no spec and no network, so the layout is to be mounted as it is.
	atBoot bool
	log    io.Writer
}

// Check finds what is to be formatted and mounted. One disk's error doesn't hold up the work on the others.
func (k Keeper) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	finding, err := k.find(ctx, v)
	if fault.Failed(err) {
		if unit, _ := v.Unit(ctx, Unit); unit.Active == "activating" {
			err = fault.Wait("%w", err) // it may be that unit's work, half done
		}
	}
	finding.Apply = engine.OnMachine(k.apply)
	return finding, err
}

// apply looks again, now that it has the lock. Nothing is formatted because of an earlier check.
func (k Keeper) apply(ctx context.Context, m *host.Machine) error {
	finding, err := k.find(ctx, m.View())
	if err != nil || len(finding.Changes) == 0 {
		return err
	}
	if k.atBoot { // otherwise the engine logs them
		for _, change := range finding.Changes {
			fmt.Fprintln(k.log, change.Summary)
		}
	}
	return finding.Apply.Run(ctx, m)
}

// Mount mounts the node's layout at boot, and formats instance store that a stop has blanked. It waits
// for devices that are late, but not for long: the daemon mounts those that come later still.
// It writes a line to log for each change.
func Mount(ctx context.Context, m *host.Machine, log io.Writer) error {
	const patience = 30 * time.Second
	k := Keeper{atBoot: true, log: log}
	for deadline := time.Now().Add(patience); ; {
		// This takes no lock while all is mounted. A restore, which holds every lock, starts the kubelet.
		finding, err := k.find(ctx, m.View())
		if err == nil && len(finding.Changes) == 0 {
			return nil
		}
		last := time.Now().After(deadline)
		release, err := m.LockStep(ctx, Step, func() {})
		if err != nil {
			return err
		}
		err = k.apply(ctx, m)
		release()
		if last || fault.Failed(err) || ctx.Err() != nil {
			return err
		}
		if err != nil { // an attached volume's device may be late
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return err
			}
		}
	}
}

// survey is one look at the machine, and the work that follows from it.
type survey struct {
	Keeper
	view    host.View
	devices devices
	mounts  mounts
	// isNew says that the machine has not begun to join, so containerd's and etcd's data may still move.
	isNew bool
	// had is the layout on disk, and next the one to replace it before any work is done.
	had, next Layout

	work     engine.Finding
	programs []string
	// notes and warnings are for status.
	notes, warnings []string
}

func (k Keeper) find(ctx context.Context, v host.View) (finding engine.Finding, err error) {
	s := &survey{Keeper: k, view: v, isNew: !k.atBoot && state.IsNew(v)}
	if s.had, err = ReadLayout(v); err == nil && !s.isNew {
		err = checkNotLost(v)
	}
	if err != nil {
		return finding, err
	}
	if len(s.had.MountPoints())+len(MountPoints(k.Disks)) == 0 {
		return Layout{}.check(v)
	}
	if s.devices, err = listDevices(v); err != nil {
		return finding, err
	}
	if s.mounts, err = readMounts(v); err != nil {
		return finding, err
	}
	errs := []error{s.instanceStore(ctx)}
	for _, volume := range s.wantedVolumes() {
		errs = append(errs, s.volume(ctx, volume))
	}

	if !k.atBoot {
		if finding, err = CheckPrograms(ctx, v, s.programs, k.Env); err != nil {
			return finding, err
		}
	}
	layout, err := s.next.check(v)
	if err != nil {
		return finding, err
	}
	finding.Then(layout)
	finding.Then(s.work)
	finding.Note, finding.Warning = strings.Join(s.notes, "; "), strings.Join(s.warnings, "; ")
	if len(finding.Changes) > 0 {
		return finding, nil
	}
	// A volume that is new in the spec must not stop the repair of a node that has all that it had.
	finding.InPlace = !s.isNew && !slices.ContainsFunc(s.had.MountPoints(), func(path string) bool { return !s.mounts.has(path) })
	return finding, worst(errs)
}

// worst joins errors so that the first which needs a person decides, and gives the hint.
func worst(errs []error) (all error) {
	if i := slices.IndexFunc(errs, fault.Failed); i > 0 {
		errs[0], errs[i] = errs[i], errs[0]
	}
	for _, err := range errs {
		if all == nil {
			all = err
		} else if err != nil {
			all = fmt.Errorf("%w; and %w", all, err)
		}
	}
	return all
}

// do adds work that must wait for the work before it.
func do(work *engine.Finding, action engine.OnMachine, summary string, args ...any) {
	work.Then(engine.Fix(action, summary, args...))
}

// Programs lists what formatting these disks may take, on any instance type.
func Programs(d spec.Disks) (programs []string) {
	if d.UsesInstanceStore() {
		programs = []string{"mdadm", mkfsProgram(spec.Ext4)}
	}
	for _, volume := range d.Volumes {
		programs = append(programs, mkfsProgram(volume.Filesystem))
	}
	return programs
}

// CheckPrograms finds the packages to install for some of the [Programs].
func CheckPrograms(ctx context.Context, v host.View, programs, env []string) (engine.Finding, error) {
	packages := map[string]string{"mdadm": "mdadm", "mkfs.ext4": "e2fsprogs", "mkfs.xfs": "xfsprogs"} // for apt and dnf alike
	var missing []string
	for _, program := range programs {
		if artifact.Find(v, program) == "" {
			missing = append(missing, packages[program])
		}
	}
	if len(missing) == 0 {
		return engine.Finding{}, nil
	}
	return distro.Packages{Names: missing, Env: env}.Check(ctx, v)
}

func mkfsProgram(kind spec.Filesystem) string { return "mkfs." + string(cmp.Or(kind, spec.Ext4)) }
