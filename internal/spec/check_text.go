package spec

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// These patterns keep each name to the characters that its kind really uses,
// so that none can end a line or a word in the file that it is written to.
var (
	parameterName = regexp.MustCompile(`^(arn:[\w:-]+)?[\w./-]+(:[\w.-]+)?$`)
	checksum      = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
	simpleName    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)
	scpStyleURL   = regexp.MustCompile(`^[\w.-]+@[\w.-]+:[\w./~+-]+$`)
	registryPath  = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*(:\d+)?(/[\w.-]+)*$`)
)

// checkText checks v, if it is given, against a pattern.
func (r *reader) checkText(v *yamldoc.Value, pattern *regexp.Regexp, what string) {
	if !v.Empty() && !pattern.MatchString(v.Text()) {
		r.Report(v, "%s is not %s", yamldoc.Quote(v.Text()), what)
	}
}

func (r *reader) checkEach(v *yamldoc.Value, pattern *regexp.Regexp, what string) {
	for _, item := range v.Items() {
		r.checkText(item, pattern, what)
	}
}

func (r *reader) checkKey(v *yamldoc.Value, pattern *regexp.Regexp, what string) {
	if !pattern.MatchString(v.Key) {
		r.Report(v, "%s is not %s", yamldoc.Quote(v.Key), what)
	}
}

// printable reports whether text is one line with nothing hidden in it.
func printable(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) })
}

func (r *reader) checkLine(v *yamldoc.Value) {
	if !printable(v.Text()) {
		r.Report(v, "must be one line, with no control characters")
	}
}

func (r *reader) checkObjectName(v *yamldoc.Value) {
	if !v.Empty() && len(validation.IsDNS1123Subdomain(v.Text())) > 0 {
		r.Report(v, "%s is not a valid name: use lower-case letters, digits, dots and dashes, with a letter or digit at each end", yamldoc.Quote(v.Text()))
	}
}

func (r *reader) checkNamespace(v *yamldoc.Value) {
	if !v.Empty() && len(validation.IsDNS1123Label(v.Text())) > 0 {
		r.Report(v, "%s is not a namespace: use at most 63 lower-case letters, digits and dashes", yamldoc.Quote(v.Text()))
	}
}

func (r *reader) checkLabels(v *yamldoc.Value) {
	for _, label := range v.Children {
		r.checkLabel(label, label.Key, label.Text())
	}
}

// checkLabel checks the key and value of a label or a taint.
func (r *reader) checkLabel(at *yamldoc.Value, key, text string) {
	const rule = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
	if len(validation.IsQualifiedName(key)) > 0 {
		r.Report(at, "%s is not a valid key: after an optional prefix such as example.com/, use %s", yamldoc.Quote(key), rule)
	}
	if len(validation.IsValidLabelValue(text)) > 0 {
		r.Report(at, "%s is not a valid value: use %s", yamldoc.Quote(text), rule)
	}
}

func isHost(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Zone() == ""
	}
	return len(validation.IsDNS1123Subdomain(strings.ToLower(host))) == 0
}

// checkURL checks that v, if given, is a URL of one of the schemes, and returns
// it. It never repeats the text, in which there may be a password.
func (r *reader) checkURL(v *yamldoc.Value, schemes ...string) *url.URL {
	if v.Empty() {
		return nil
	}
	u, err := url.Parse(v.Text())
	switch {
	case !printable(v.Text()) || strings.ContainsAny(v.Text(), " \"'`\\"):
		r.Report(v, "a URL can't hold spaces, quotes, backslashes or control characters")
	case err != nil || !isHost(u.Hostname()) && !simpleName.MatchString(u.Hostname()) || !slices.Contains(schemes, u.Scheme):
		r.Report(v, "want a URL with a host, starting with %s://", strings.Join(schemes, ":// or "))
	default:
		return u
	}
	return nil
}

func (r *reader) checkRepositoryURL(v *yamldoc.Value) {
	// Helm's OCI registries are named with no scheme.
	if scpStyleURL.MatchString(v.Text()) || registryPath.MatchString(v.Text()) && (v.Parent.Get("type").Text() == "helm" || !v.Parent.Get("chart").Empty()) {
		return
	}
	if u := r.checkURL(v, "https", "http", "ssh", "git", "oci"); u != nil {
		if _, hasPassword := u.User.Password(); hasPassword {
			r.Report(v, "every node can read the spec, so keep the password out of the URL; give it in argocd.repositories as {ssm: /its/name}")
		}
	}
}
