// Package etcdtest makes etcd databases for tests.
package etcdtest

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The keys of the objects that tell one cluster from another.
const (
	Namespace     = "/registry/namespaces/kube-system"
	ClusterInfo   = "/registry/configmaps/kube-public/cluster-info"
	KubeadmConfig = "/registry/configmaps/kube-system/kubeadm-config"
)

// Version is the cluster version of every database that this package makes.
const Version = "3.6.0"

// Keys is etcd's content. It is an etcd.Data.
type Keys map[string][]byte

// Empty returns what an API server makes of an etcd that started with no data.
func Empty(uid string) Keys {
	return Keys{Namespace: encode(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: types.UID(uid)}})}
}

// Cluster returns a cluster that kubeadm has set up, under a CA and from a ClusterConfiguration.
func Cluster(uid string, ca []byte, configuration string) Keys {
	kubeconfig, _ := clientcmd.Write(clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{"": {CertificateAuthorityData: ca}}})
	keys := Empty(uid)
	keys[ClusterInfo] = encode(&corev1.ConfigMap{Data: map[string]string{"kubeconfig": string(kubeconfig)}})
	keys[KubeadmConfig] = encode(&corev1.ConfigMap{Data: map[string]string{"ClusterConfiguration": configuration}})
	return keys
}

func encode(object runtime.Object) []byte {
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	return []byte(runtime.EncodeOrDie(encoder, object))
}

// Get implements etcd.Data.
func (k Keys) Get(_ context.Context, key string) ([]byte, error) { return k[key], nil }

// Search implements etcd.Data.
func (k Keys) Search(_ context.Context, suffix string) ([]byte, error) {
	for key, value := range k {
		if strings.HasSuffix(key, suffix) {
			return value, nil
		}
	}
	return nil, nil
}

// Database returns a database file that holds the keys, one at each revision from 1, and the alarm NOSPACE.
func (k Keys) Database(t testing.TB) []byte {
	t.Helper()
	name := filepath.Join(t.TempDir(), "db")
	bolt, err := bbolt.Open(name, 0o600, &bbolt.Options{NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	err = bolt.Update(func(tx *bbolt.Tx) error {
		changes, errKeys := tx.CreateBucket([]byte("key"))
		alarms, errAlarms := tx.CreateBucket([]byte("alarm"))
		cluster, errCluster := tx.CreateBucket([]byte("cluster"))
		meta, errMeta := tx.CreateBucket([]byte("meta"))
		if err := errors.Join(errKeys, errAlarms, errCluster, errMeta); err != nil {
			return err
		}
		errs := []error{
			alarms.Put([]byte("NOSPACE"), nil),
			cluster.Put([]byte("clusterVersion"), []byte(Version)), meta.Put([]byte("storageVersion"), []byte(Version)),
		}
		for i, key := range slices.Sorted(maps.Keys(k)) {
			change, err := proto.Marshal(&mvccpb.KeyValue{Key: []byte(key), Value: k[key]})
			at := append(binary.BigEndian.AppendUint64(nil, uint64(i+1)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
			errs = append(errs, err, changes.Put(at, change))
		}
		return errors.Join(errs...)
	})
	data, errRead := os.ReadFile(name)
	if err := errors.Join(err, bolt.Close(), errRead); err != nil {
		t.Fatal(err)
	}
	return data
}

// Snapshot returns the database as etcd would send it.
func (k Keys) Snapshot(t testing.TB) []byte {
	t.Helper()
	data := k.Database(t)
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}
