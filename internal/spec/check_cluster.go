package spec

import (
	"cmp"
	"net"
	"net/netip"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// The minor versions of Kubernetes whose kubeadm takes v1beta4.
const (
	OldestMinor = 31
	NewestMinor = 37
)

var (
	fullVersion  = regexp.MustCompile(`^v?(\d{1,4})\.(\d{1,4})\.\d{1,4}(-[0-9A-Za-z.]+)?$`)
	artifactPath = regexp.MustCompile(`^\w[\w.+-]*/\w[\w.+-]*/\w[\w.+-]*$`)
	checkName    = regexp.MustCompile(`^[\w./-]+$`)
	bucketName   = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	regionName   = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)
	keyPrefix    = regexp.MustCompile(`^/?([\w=-][\w.=-]*/?)*$`)
	accountID    = regexp.MustCompile(`^\d{12}$`)
	countOrShare = regexp.MustCompile(`^([1-9]\d{0,5}|([1-9]\d?|100)%)$`)
	kmsKey       = regexp.MustCompile(`^[\w:/-]+$`)
)

// checkCluster checks what the types alone can't, and rewrites each field that
// has several spellings to the one that its type documents.
func (r *reader) checkCluster(v *yamldoc.Value, c *Cluster) {
	r.checkObjectName(v.Get("name"))
	if len(c.Name) > validation.DNS1123LabelMaxLength {
		r.Report(v.Get("name"), "is longer than %d characters", validation.DNS1123LabelMaxLength)
	}
	r.checkInterval(v.Get("reconcile", "interval"), c.Reconcile.Interval, time.Second)
	r.checkRollout(v.Get("rollout"), c.Rollout)
	r.checkKubernetes(v.Get("kubernetes"), &c.Kubernetes)
	r.checkProfiles(v, c)
	r.checkAddons(v, c)
	r.checkArtifacts(v.Get("artifacts"), &c.Artifacts)
	r.checkBackup(v.Get("backup"), &c.Backup)
	r.checkIRSA(v.Get("irsa"), &c.IRSA)
}

func (r *reader) checkInterval(v *yamldoc.Value, got, least time.Duration) {
	if got < least {
		r.Report(v, "must be at least %s", least)
	}
}

func (r *reader) checkRollout(v *yamldoc.Value, o Rollout) {
	r.checkText(v.Get("maxUnavailable"), countOrShare, "a number from 1, or a percentage from 1% to 100%")
	r.checkInterval(v.Get("timeout"), o.Timeout, 30*time.Second)
	r.checkInterval(v.Get("drainTimeout"), o.DrainTimeout, 10*time.Second)
}

// minorOf returns the 34 of 1.34.3, or 0 if version is not of the form 1.MINOR.PATCH.
func minorOf(version string) int {
	m := fullVersion.FindStringSubmatch(version)
	if m == nil || m[1] != "1" {
		return 0
	}
	minor, _ := strconv.Atoi(m[2]) // the pattern allows only digits
	return minor
}

func (r *reader) checkKubernetes(v *yamldoc.Value, k *Kubernetes) {
	k.Version = strings.TrimPrefix(k.Version, "v")
	r.checkText(v.Get("version"), fullVersion, "a full version; nodeboot runs Kubernetes 1.31 to 1.37, written like "+KubernetesVersion)
	if minor := minorOf(k.Version); k.Version != "" && (minor < OldestMinor || minor > NewestMinor) {
		r.Report(v.Get("version"), "Kubernetes %s is not supported; want 1.%d to 1.%d", k.Version, OldestMinor, NewestMinor)
	}

	// Calico hands out blocks of /26, and the API server takes no more than 20 bits of Services.
	pods := r.checkRange(v.Get("podCIDR"), k.PodCIDR, 8, 24)
	services := r.checkRange(v.Get("serviceCIDR"), k.ServiceCIDR, 12, 28)
	if pods.Overlaps(services) {
		at := v.Get("podCIDR")
		if at.Empty() {
			at = v.Get("serviceCIDR")
		}
		r.Report(at, "podCIDR %s overlaps serviceCIDR %s", pods, services)
	}

	if k.Endpoint != "" {
		k.Endpoint = r.checkEndpoint(v.Get("endpoint"))
	}
	for _, san := range v.Get("certSANs").Items() {
		if !isHost(strings.TrimPrefix(san.Text(), "*.")) {
			r.Report(san, "%s is not a DNS name or an IP address", yamldoc.Quote(san.Text()))
		}
	}
	for i, san := range k.CertSANs {
		k.CertSANs[i] = strings.ToLower(san) // kubeadm refuses capitals
	}
	r.checkImages(v, k)
	r.checkEach(v.Get("ignorePreflightErrors"), checkName, "the name of a preflight check, such as NumCPU")
	r.checkClusterConfiguration(v.Get("clusterConfiguration"), k)
}

// checkRange returns the range, or an invalid one that overlaps nothing.
func (r *reader) checkRange(v *yamldoc.Value, text string, largest, smallest int) netip.Prefix {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !prefix.Addr().Is4():
		r.Report(v, "%s is not an IPv4 range such as 192.168.0.0/16", yamldoc.Quote(text))
	case prefix != prefix.Masked():
		r.Report(v, "%s has host bits set (did you mean %s?)", prefix, prefix.Masked())
	case prefix.Bits() < largest || prefix.Bits() > smallest:
		r.Report(v, "%s must be from /%d to /%d in size", prefix, largest, smallest)
	default:
		return prefix
	}
	return netip.Prefix{}
}

// checkEndpoint returns the endpoint as host:port.
func (r *reader) checkEndpoint(v *yamldoc.Value) string {
	endpoint := hostAndPort(v.Text())
	host, port, _ := net.SplitHostPort(endpoint) // on an error both are empty, and refused below
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || !isHost(host) {
		r.Report(v, "%s is not a host or host:port", yamldoc.Quote(v.Text()))
	}
	return endpoint
}

func hostAndPort(endpoint string) string {
	endpoint = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(endpoint), "https://"), "/")
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		host, port = endpoint, "6443"
	}
	return net.JoinHostPort(host, port)
}

// checkClusterConfiguration refuses overrides that only kubeadm would see. The
// agent, Calico and the backups would go on using the spec's own field.
func (r *reader) checkClusterConfiguration(v *yamldoc.Value, k *Kubernetes) {
	// kubeadm's file may repeat the endpoint in another spelling, such as without its port.
	endpoint := k.Endpoint
	if given := v.Get("controlPlaneEndpoint").Text(); given != endpoint && hostAndPort(given) == endpoint {
		endpoint = given
		delete(k.ClusterConfiguration, "controlPlaneEndpoint")
	}
	for _, owned := range []struct {
		at           *yamldoc.Value
		want, advice string
	}{
		{v.Get("networking", "podSubnet"), k.PodCIDR, "set kubernetes.podCIDR instead"},
		{v.Get("networking", "serviceSubnet"), k.ServiceCIDR, "set kubernetes.serviceCIDR instead"},
		{v.Get("controlPlaneEndpoint"), endpoint, "set kubernetes.endpoint instead"},
		{v.Get("kubernetesVersion"), k.Version, "set kubernetes.version instead"},
		{v.Get("certificatesDir"), "/etc/kubernetes/pki", "the agent keeps the PKI in /etc/kubernetes/pki"},
		{v.Get("etcd", "local", "dataDir"), "/var/lib/etcd", "the agent keeps etcd in /var/lib/etcd; mount a volume there"},
	} {
		if text := owned.at.Text(); !owned.at.Empty() && text != owned.want && text != "v"+owned.want {
			r.Report(owned.at, "%s", owned.advice)
		}
	}
	if external := v.Get("etcd", "external"); !external.Empty() {
		r.Report(external, "external etcd is not supported; the agent runs etcd on the control planes")
	}
}

func (r *reader) checkArtifacts(v *yamldoc.Value, a *Artifacts) {
	switch directory := strings.TrimPrefix(a.Mirror, "file://"); {
	case path.IsAbs(directory):
		r.checkLine(v.Get("mirror"))
		a.Mirror = directory
	case a.Mirror != "" && !strings.Contains(a.Mirror, "://"):
		r.Report(v.Get("mirror"), "want an http:// or https:// URL, or an absolute directory")
	default:
		r.checkURL(v.Get("mirror"), "https", "http")
	}
	for _, pin := range v.Get("sha256").Children {
		r.checkKey(pin, artifactPath, "of the form NAME/VERSION/FILE")
		r.Require(pin)
		r.checkText(pin, checksum, "a SHA-256 of 64 hex digits")
	}
	for name, sum := range a.SHA256 {
		a.SHA256[name] = strings.ToLower(sum)
	}
}

// checkBucket checks the fields by which backup and irsa name an S3 bucket.
func (r *reader) checkBucket(v *yamldoc.Value) {
	r.checkText(v.Get("bucket"), bucketName, "a bucket's name; give it with no s3:// and no path")
	r.checkText(v.Get("region"), regionName, "a region such as eu-west-1")
	r.checkText(v.Get("owner"), accountID, "an account's ID of 12 digits")
}

func (r *reader) checkBackup(v *yamldoc.Value, b *Backup) {
	r.checkBucket(v)
	r.checkText(v.Get("prefix"), keyPrefix, "a key prefix such as backups/prod")
	r.checkText(v.Get("kmsKey"), kmsKey, "a KMS key's ID, alias or ARN")
	r.checkInterval(v.Get("interval"), b.Interval, 10*time.Second)
	if b.Keep < 1 {
		r.Report(v.Get("keep"), "must be at least 1")
	}
	if b.KeepDays < 0 {
		r.Report(v.Get("keepDays"), "must be 0 or more")
	}
	if b.Bucket == "" && b.Region != "" {
		r.Report(v.Get("region"), "needs backup.bucket: the Terraform module's bucket is in the cluster's region")
	}
	if b.Bucket == "" && b.Owner != "" {
		r.Report(v.Get("owner"), "needs backup.bucket: the Terraform module's bucket is in the cluster's account")
	}
	b.Prefix = strings.Trim(b.Prefix, "/")
}

// unnamedMinor stands in for a version that a spec doesn't name. It doesn't follow the agent's pin:
// a cluster stays on the version that it was built with, so its stored spec must go on opening.
const unnamedMinor = 34

// kubernetesMinor is the minor version that the spec's kubelet flags are checked against.
func (c *Cluster) kubernetesMinor() int {
	return cmp.Or(minorOf(c.Kubernetes.Version), unnamedMinor)
}
