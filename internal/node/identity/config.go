// Package identity answers "which node of which cluster am I?", and saves the answer on disk so
// that a reboot needs no AWS.
package identity

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// ConfigPath is the optional file that user-data writes.
const ConfigPath = "/etc/nodeboot/agent.yaml"

// Config is the content of ConfigPath.
type Config struct {
	Cluster string `yaml:"cluster"`
	Profile string `yaml:"profile"`
	Prefix  string `yaml:"prefix"`
}

// ReadConfig returns the zero Config if there is no file.
func ReadConfig(v host.View) (Config, error) {
	data, err := v.ReadFile(ConfigPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, nil
	}
	if err != nil {
		return Config{}, err
	}
	var c Config
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&c); err != nil && !errors.Is(err, io.EOF) {
		problem := strings.NewReplacer("yaml: ", "", "unmarshal errors:\n  ", "", " in type identity.Config", "").Replace(err.Error())
		return Config{}, fault.Fail("%s: %s", ConfigPath, problem).Hint("correct it: its fields are cluster, profile and prefix")
	}
	return Config{strings.TrimSpace(c.Cluster), strings.TrimSpace(c.Profile), strings.TrimSpace(c.Prefix)}, nil
}

// Locate returns the cluster's name and its prefix in SSM: from the file, else from the tag.
func (c Config) Locate(tags map[string]string) (cluster, prefix string, err error) {
	cluster = c.Cluster
	if cluster == "" {
		if cluster, err = ec2.Tag(tags, ec2.ClusterTag); err != nil {
			return "", "", fault.Wait("no cluster is named in %s, and %w", ConfigPath, err).
				Hint("tag the instance %s=NAME", ec2.ClusterTag)
		}
	}
	prefix = cmp.Or(strings.TrimSuffix(c.Prefix, "/"), rendezvous.DefaultPrefix(cluster))
	if err := rendezvous.CheckPrefix(prefix); err != nil {
		return "", "", fault.Fail("cluster %q: %w", cluster, err).Hint("correct %s, or the tag %s", ConfigPath, ec2.ClusterTag)
	}
	return cluster, prefix, nil
}
