package kubeadm

// Where kubeadm keeps a node's kubeconfigs and static pods.
const (
	Dir = "/etc/kubernetes"

	AdminConf             = Dir + "/admin.conf"
	SuperAdminConf        = Dir + "/super-admin.conf"
	KubeletConf           = Dir + "/kubelet.conf"
	BootstrapKubeletConf  = Dir + "/bootstrap-kubelet.conf"
	ControllerManagerConf = Dir + "/controller-manager.conf"
	SchedulerConf         = Dir + "/scheduler.conf"

	ManifestDir = Dir + "/manifests"
	PKIDir      = Dir + "/pki"
)

// Where etcd keeps its data. EtcdMemberDir exists once the member has started.
const (
	EtcdDataDir   = "/var/lib/etcd"
	EtcdMemberDir = EtcdDataDir + "/member"
	// EtcdLogDir has etcd's write-ahead log. A member without one has never started.
	EtcdLogDir = EtcdMemberDir + "/wal"
)

// The kubelet's directory, and kubeadm's files in it.
const (
	KubeletDir            = "/var/lib/kubelet"
	KubeletConfigFile     = KubeletDir + "/config.yaml"
	KubeletFlagsFile      = KubeletDir + "/kubeadm-flags.env"
	KubeletInstanceConfig = KubeletDir + "/instance-config.yaml"
)

// TrustStores lists the directories of CA certificates that kubeadm mounts for the API server and the
// controller manager. All but the first are mounted only if they exist, and are named after their path.
func TrustStores() []string {
	return []string{"/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
}

// Component is one of a control plane's static pods. Its container and its image have the same name.
type Component string

// The components of a control plane.
const (
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
	Etcd              Component = "etcd"
)

// Manifest returns the file from which the kubelet runs the component.
func (c Component) Manifest() string { return ManifestDir + "/" + string(c) + ".yaml" }

// Pod returns the name of the component's pod, in kube-system, on a node.
func (c Component) Pod(node string) string { return string(c) + "-" + node }

// ControlPlaneRole is the key of the label and of the taint that kubeadm gives a control plane.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"
