// Package ssmtest has a Parameter Store in memory, for tests.
package ssmtest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

// Parameters is a consistent Parameter Store with SSM's limits on values. The zero value is empty.
type Parameters struct {
	mu     sync.Mutex
	values map[string]ssm.Parameter
	writes []ssm.Write
	err    error
}

// Fail makes every call return err, until it is called with nil.
func (p *Parameters) Fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = err
}

// Set stores a value, as a person at the console would.
func (p *Parameters) Set(name, value string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.set(name, value)
}

func (p *Parameters) set(name, value string) {
	if p.values == nil {
		p.values = map[string]ssm.Parameter{}
	}
	p.values[name] = ssm.Parameter{Value: value, Modified: time.Now()}
}

// Delete removes a parameter.
func (p *Parameters) Delete(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.values, name)
}

// Writes returns every successful Put, in order.
func (p *Parameters) Writes() []ssm.Write {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes)
}

// Get implements ssm.Parameters.
func (p *Parameters) Get(_ context.Context, names ...string) (map[string]ssm.Parameter, error) {
	return p.find(func(name string) bool { return slices.Contains(names, name) })
}

// List implements ssm.Parameters.
func (p *Parameters) List(_ context.Context, path string) (map[string]ssm.Parameter, error) {
	return p.find(func(name string) bool { return strings.HasPrefix(name, path+"/") })
}

func (p *Parameters) find(wanted func(string) bool) (map[string]ssm.Parameter, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return nil, p.err
	}
	found := map[string]ssm.Parameter{}
	for name, value := range p.values {
		if wanted(name) {
			found[name] = value
		}
	}
	return found, nil
}

// Put implements ssm.Parameters.
func (p *Parameters) Put(_ context.Context, w ssm.Write) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, exists := p.values[w.Name]
	switch {
	case p.err != nil:
		return p.err
	case w.Value == "" || len(w.Value) > 4096 || strings.Contains(w.Value, "{{"):
		return fmt.Errorf("SSM would refuse the value of %s", w.Name)
	case exists && !w.Overwrite:
		return ssm.ErrExists
	}
	p.set(w.Name, w.Value)
	p.writes = append(p.writes, w)
	return nil
}
