package spec

import (
	"io/fs"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// decodeForm reads the types that have a spelling of their own, or several,
// and reports whether out is one of them. schema.go describes the same forms.
func (r *reader) decodeForm(v *value, out any) bool {
	switch out := out.(type) {
	case *time.Duration:
		*out = r.duration(v)
	case *fs.FileMode:
		*out = r.fileMode(v)
	case *map[string]any:
		*out = r.freeFormSection(v)
	case *Argv:
		*out = r.argv(v)
	case *Taint:
		r.taint(v, out)
	case *SecretRef:
		r.secretRef(v, out)
	case *Project:
		r.project(v, out)
	case *RootApp:
		r.rootApp(v, out)
	case *Patch:
		r.patch(v, out)
	case *Manifest:
		r.manifest(v, out)
	default:
		return false
	}
	return true
}

// fields reads v into the struct that out points to, in its written-out form.
func (r *reader) fields(v *value, out any) { r.decodeStruct(v, reflect.ValueOf(out).Elem()) }

func (r *reader) duration(v *value) time.Duration {
	d, err := time.ParseDuration(v.text())
	if r.want(v, scalar, "a duration") && err != nil {
		r.reject(v, "want a duration with its unit, such as 90s, 5m or 24h, not %s", quote(v.text()))
	}
	return d
}

// fileMode is always octal, so 644 and 0644 mean what they do to chmod.
func (r *reader) fileMode(v *value) fs.FileMode {
	mode, err := strconv.ParseUint(strings.TrimPrefix(v.text(), "0o"), 8, 9)
	if r.want(v, scalar, "permissions in octal") && err != nil {
		r.reject(v, "want permissions in octal from 0000 to 0777, not %s", quote(v.text()))
	}
	return fs.FileMode(mode)
}

func (r *reader) argv(v *value) Argv {
	if v.kind == scalar {
		return Argv{"/bin/sh", "-c", v.text()}
	}
	if !r.want(v, list, "a list of arguments, or a string for the shell") {
		return nil
	}
	argv := make(Argv, len(v.children))
	for i, argument := range v.children {
		r.want(argument, scalar, "text")
		argv[i] = argument.text()
	}
	if len(argv) == 0 || argv[0] == "" {
		r.report(v, "names no program")
	}
	return argv
}

func (r *reader) taint(v *value, t *Taint) {
	if v.kind != scalar {
		r.fields(v, t)
		return
	}
	pair, effect, ok := strings.Cut(v.text(), ":")
	if !ok {
		r.reject(v, "%s has no effect; want key=value:Effect or key:Effect, such as dedicated=gpu:NoSchedule", quote(v.text()))
		return
	}
	t.Key, t.Value, _ = strings.Cut(pair, "=")
	t.Effect = effect
	r.checkChoice(v, "effect", effect, []string{"NoSchedule", "PreferNoSchedule", "NoExecute"})
}

func (r *reader) secretRef(v *value, ref *SecretRef) {
	if v.kind != mapping {
		r.reject(v, "every node can read the spec, so it holds no secret; store the value in SSM and write {ssm: /its/name}")
		return
	}
	r.fields(v, ref)
	r.checkText(v.get("ssm"), parameterName, "the name of an SSM parameter, such as /shop/git-token")
}

func (r *reader) project(v *value, p *Project) {
	if v.kind == scalar {
		p.Name = v.text()
		r.checkObjectName(v)
		return
	}
	if r.want(v, mapping, "a name, or an AppProject") {
		r.checkArgoObject(v, "AppProject")
		p.Name, p.Object = v.get("metadata", "name").text(), r.object(v)
	}
}

// pasted reports whether v is a Kubernetes object, not a map of the spec's own fields.
func pasted(v *value) bool {
	return v.byKey["apiVersion"] != nil || v.byKey["kind"] != nil || v.byKey["metadata"] != nil || v.byKey["spec"] != nil
}

func (r *reader) rootApp(v *value, app *RootApp) {
	if !pasted(v) {
		r.fields(v, app)
		r.checkObjectName(v.get("name"))
		r.checkRepositoryURL(v.get("repoURL"))
		r.checkLine(v.get("path"))
		r.checkLine(v.get("revision"))
		return
	}
	r.checkArgoObject(v, "Application")
	source := v.get("spec", "source")
	if sources := v.get("spec", "sources").items(); len(sources) > 0 {
		source = sources[0]
	}
	r.require(v.get("spec", "project"), v.get("spec", "destination"), source.get("repoURL"))
	r.checkRepositoryURL(source.get("repoURL"))
	*app = RootApp{
		Name:     v.get("metadata", "name").text(),
		Project:  v.get("spec", "project").text(),
		RepoURL:  source.get("repoURL").text(),
		Path:     source.get("path").text(),
		Revision: source.get("targetRevision").text(),
		Object:   r.object(v),
	}
}

func (r *reader) patch(v *value, p *Patch) {
	body := v.get("patch")
	if pasted(v) {
		body = v
		p.Patch = r.asYAML(v)
	} else {
		r.fields(v.with("patch", r.asYAML(body)), p)
	}
	for _, document := range r.documentsIn(body) {
		r.checkPatch(document, p.Target != nil)
	}
}

func (r *reader) manifest(v *value, m *Manifest) {
	body := v.get("inline")
	if pasted(v) {
		body = v
		m.Inline = r.asDocuments(v)
	} else {
		r.fields(v.with("inline", r.asDocuments(body)), m)
		r.checkManifestSource(v)
	}
	for _, document := range r.documentsIn(body) {
		if document.kind != list {
			r.checkSeed(document)
		}
		for _, item := range document.items() {
			r.checkSeed(item)
		}
	}
}
