package spec

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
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

func (r *reader) require(values ...*value) {
	for _, v := range values {
		if v.empty() {
			r.report(v, "%s is required", v.key)
		}
	}
}

// checkText checks v, if it is given, against a pattern.
func (r *reader) checkText(v *value, pattern *regexp.Regexp, what string) {
	if !v.empty() && !pattern.MatchString(v.text()) {
		r.report(v, "%s is not %s", quote(v.text()), what)
	}
}

func (r *reader) checkEach(v *value, pattern *regexp.Regexp, what string) {
	for _, item := range v.items() {
		r.checkText(item, pattern, what)
	}
}

func (r *reader) checkKey(v *value, pattern *regexp.Regexp, what string) {
	if !pattern.MatchString(v.key) {
		r.report(v, "%s is not %s", quote(v.key), what)
	}
}

// printable reports whether text is one line with nothing hidden in it.
func printable(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) })
}

func (r *reader) checkLine(v *value) {
	if !printable(v.text()) {
		r.report(v, "must be one line, with no control characters")
	}
}

func (r *reader) checkObjectName(v *value) {
	if !v.empty() && len(validation.IsDNS1123Subdomain(v.text())) > 0 {
		r.report(v, "%s is not a valid name: use lower-case letters, digits, dots and dashes, with a letter or digit at each end", quote(v.text()))
	}
}

func (r *reader) checkNamespace(v *value) {
	if !v.empty() && len(validation.IsDNS1123Label(v.text())) > 0 {
		r.report(v, "%s is not a namespace: use at most 63 lower-case letters, digits and dashes", quote(v.text()))
	}
}

func (r *reader) checkLabels(v *value) {
	for _, label := range v.children {
		r.checkLabel(label, label.key, label.text())
	}
}

// checkLabel checks the key and value of a label or a taint.
func (r *reader) checkLabel(at *value, key, text string) {
	const rule = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
	if len(validation.IsQualifiedName(key)) > 0 {
		r.report(at, "%s is not a valid key: after an optional prefix such as example.com/, use %s", quote(key), rule)
	}
	if len(validation.IsValidLabelValue(text)) > 0 {
		r.report(at, "%s is not a valid value: use %s", quote(text), rule)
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
func (r *reader) checkURL(v *value, schemes ...string) *url.URL {
	if v.empty() {
		return nil
	}
	u, err := url.Parse(v.text())
	switch {
	case !printable(v.text()) || strings.ContainsAny(v.text(), " \"'`\\"):
		r.report(v, "a URL can't hold spaces, quotes, backslashes or control characters")
	case err != nil || !isHost(u.Hostname()) && !simpleName.MatchString(u.Hostname()) || !slices.Contains(schemes, u.Scheme):
		r.report(v, "want a URL with a host, starting with %s://", strings.Join(schemes, ":// or "))
	default:
		return u
	}
	return nil
}

func (r *reader) checkRepositoryURL(v *value) {
	// Helm's OCI registries are named with no scheme.
	if scpStyleURL.MatchString(v.text()) || registryPath.MatchString(v.text()) && (v.parent.get("type").text() == "helm" || !v.parent.get("chart").empty()) {
		return
	}
	if u := r.checkURL(v, "https", "http", "ssh", "git", "oci"); u != nil {
		if _, hasPassword := u.User.Password(); hasPassword {
			r.report(v, "every node can read the spec, so keep the password out of the URL; give it in argocd.repositories as {ssm: /its/name}")
		}
	}
}

// checkUnique reports v if an earlier value in seen had the same identity.
func (r *reader) checkUnique(seen map[string]*value, v *value, identity, what string) {
	if first, ok := seen[identity]; ok && identity != "" {
		r.report(v, "the same %s as on line %d", what, first.line)
		return
	}
	seen[identity] = v
}
