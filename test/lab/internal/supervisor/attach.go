package supervisor

import "github.com/nodeboot/nodeboot/test/lab/internal/vpc"

// Attach adds an instance that somebody else runs, such as a virtual machine on the bridge.
func (l *Lab) Attach(instance vpc.Instance, attached *vpc.Instance) (err error) {
	if *attached, err = l.instances.Add(instance); err != nil {
		return err
	}
	l.setState(attached.Name, vpc.Running)
	return nil
}
