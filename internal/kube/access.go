package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Access is what a kubeconfig's current context says, with the files that it names read in.
type Access struct {
	Server string
	// CA, Certificate and Key are PEM.
	CA, Certificate, Key []byte
	Token                string
}

var loadKubeconfig = host.Remembering(clientcmd.Load)

// ReadAccess reads the kubeconfig at name.
func ReadAccess(v host.View, name string) (Access, error) {
	data, err := v.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return Access{}, fault.Wait("%s is not there yet: %w", name, fs.ErrNotExist)
	}
	if err != nil {
		return Access{}, err
	}
	config, err := loadKubeconfig(data)
	if err != nil {
		// The parser's own message can quote the file, which holds a key.
		return Access{}, fmt.Errorf("%s is not a valid kubeconfig", name)
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return Access{}, fmt.Errorf("%s has no current context with a cluster and a user", name)
	}
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]

	var errs []error
	read := func(inline []byte, file string) []byte {
		if len(inline) > 0 || file == "" {
			return inline
		}
		if !path.IsAbs(file) {
			file = path.Join(path.Dir(name), file)
		}
		data, err := v.ReadFile(file)
		errs = append(errs, err)
		return data
	}
	access := Access{
		Server:      cluster.Server,
		CA:          read(cluster.CertificateAuthorityData, cluster.CertificateAuthority),
		Certificate: read(user.ClientCertificateData, user.ClientCertificate),
		Key:         read(user.ClientKeyData, user.ClientKey),
		Token:       user.Token,
	}
	return access, errors.Join(errs...)
}
