package spec

import (
	"strings"

	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// decodeForm reads the types that have a spelling of their own, or several,
// and reports whether out is one of them. schema.go describes the same forms.
func (r *reader) decodeForm(v *yamldoc.Value, out any) bool {
	switch out := out.(type) {
	case *map[string]any:
		*out = r.freeFormSection(v)
	case *Argv:
		*out = r.argv(v)
	case *Taint:
		r.taint(v, out)
	case *Text:
		*out = r.text(v)
	case *File:
		r.file(v, out)
	case *Mirror:
		r.mirror(v, out)
	case *SecretRef:
		r.secretRef(v, out)
	case *Project:
		r.project(v, out)
	case *RootApp:
		r.rootApp(v, out)
	case *Patch:
		r.patch(v, out)
	case *PodPatch:
		r.podPatch(v, out)
	case *Manifest:
		r.manifest(v, out)
	default:
		return false
	}
	return true
}

func (r *reader) argv(v *yamldoc.Value) Argv {
	if v.Kind == yamldoc.Scalar {
		return Argv{"/bin/sh", "-c", v.Text()}
	}
	if !r.Want(v, yamldoc.List, "a list of arguments, or a string for the shell") {
		return nil
	}
	argv := make(Argv, len(v.Children))
	for i, argument := range v.Children {
		r.Want(argument, yamldoc.Scalar, "text")
		argv[i] = argument.Text()
	}
	if len(argv) == 0 || argv[0] == "" {
		r.Report(v, "names no program")
	}
	return argv
}

func (r *reader) taint(v *yamldoc.Value, t *Taint) {
	if v.Kind != yamldoc.Scalar {
		r.DecodeFields(v, t)
		return
	}
	pair, effect, ok := strings.Cut(v.Text(), ":")
	if !ok {
		r.Reject(v, "%s has no effect; want key=value:Effect or key:Effect, such as dedicated=gpu:NoSchedule", yamldoc.Quote(v.Text()))
		return
	}
	t.Key, t.Value, _ = strings.Cut(pair, "=")
	t.Effect = effect
	r.CheckChoice(v, "effect", effect, []string{"NoSchedule", "PreferNoSchedule", "NoExecute"})
}

func (r *reader) secretRef(v *yamldoc.Value, ref *SecretRef) {
	if v.Kind != yamldoc.Map {
		r.Reject(v, "every node can read the spec, so it holds no secret; store the value in SSM and write {ssm: /its/name}")
		return
	}
	r.DecodeFields(v, ref)
	r.checkText(v.Get("ssm"), parameterName, "the name of an SSM parameter, such as /shop/git-token")
}

func (r *reader) text(v *yamldoc.Value) Text {
	if v.Kind == yamldoc.Map {
		var ref SecretRef
		r.secretRef(v, &ref)
		return Text{SSM: ref.SSM}
	}
	if !v.Empty() {
		r.Want(v, yamldoc.Scalar, "text, or {ssm: /its/name}")
		return Text{Plain: v.Text()}
	}
	return Text{}
}

func (r *reader) file(v *yamldoc.Value, f *File) {
	r.DecodeFields(v, f)
	// host.File would take mode 0 for 0644.
	if (v.Get("mode").Empty() || f.Mode == 0) && (f.Content.SSM != "" || redact.HoldsSecret(f.Content.Plain)) {
		f.Mode = 0o600
	}
	if f.Private() {
		redact.RememberPrivate(f.Content.Plain)
	}
}

func (r *reader) mirror(v *yamldoc.Value, m *Mirror) {
	if v.Kind == yamldoc.Scalar {
		m.URL = v.Text()
		r.checkURL(v, "https", "http")
		return
	}
	r.DecodeFields(v, m)
	r.checkURL(v.Get("url"), "https", "http")
	if username, password := v.Get("username"), v.Get("password"); !username.Empty() || !password.Empty() {
		r.Require(username, password)
	}
}

func (r *reader) project(v *yamldoc.Value, p *Project) {
	if v.Kind == yamldoc.Scalar {
		p.Name = v.Text()
		r.checkObjectName(v)
		return
	}
	if r.Want(v, yamldoc.Map, "a name, or an AppProject") {
		r.checkArgoObject(v, "AppProject")
		p.Name, p.Object = v.Get("metadata", "name").Text(), r.object(v)
	}
}

// pasted reports whether v is a Kubernetes object, not a map of the spec's own fields.
func pasted(v *yamldoc.Value) bool {
	return v.Has("apiVersion") || v.Has("kind") || v.Has("metadata") || v.Has("spec")
}

func (r *reader) rootApp(v *yamldoc.Value, app *RootApp) {
	if !pasted(v) {
		r.DecodeFields(v, app)
		r.checkObjectName(v.Get("name"))
		r.checkRepositoryURL(v.Get("repoURL"))
		r.checkLine(v.Get("path"))
		r.checkLine(v.Get("revision"))
		return
	}
	r.checkArgoObject(v, "Application")
	source := v.Get("spec", "source")
	if sources := v.Get("spec", "sources").Items(); len(sources) > 0 {
		source = sources[0]
	}
	r.Require(v.Get("spec", "project"), v.Get("spec", "destination"), source.Get("repoURL"))
	r.checkRepositoryURL(source.Get("repoURL"))
	*app = RootApp{
		Name:     v.Get("metadata", "name").Text(),
		Project:  v.Get("spec", "project").Text(),
		RepoURL:  source.Get("repoURL").Text(),
		Path:     source.Get("path").Text(),
		Revision: source.Get("targetRevision").Text(),
		Object:   r.object(v),
	}
}

func (r *reader) patch(v *yamldoc.Value, p *Patch) {
	body := v.Get("patch")
	if pasted(v) {
		body = v
		p.Patch = r.asYAML(v)
	} else {
		r.DecodeFields(v.With("patch", r.asYAML(body)), p)
	}
	for _, document := range r.DocumentsIn(body) {
		r.checkPatch(document, p.Target != nil)
	}
}

func (r *reader) podPatch(v *yamldoc.Value, p *PodPatch) {
	body := v.Get("patch")
	r.DecodeFields(v.With("patch", r.asYAML(body)), p)
	documents := r.DocumentsIn(body)
	if len(documents) != 1 {
		r.Report(body, "want one YAML document; give each patch an entry of its own")
		return
	}
	p.JSON = documents[0].Kind == yamldoc.List
	r.checkPatchForm(documents[0])
	r.checkPatchLimits(documents[0], false)
}

func (r *reader) manifest(v *yamldoc.Value, m *Manifest) {
	body := v.Get("inline")
	if pasted(v) {
		body = v
		m.Inline = r.asDocuments(v)
	} else {
		r.DecodeFields(v.With("inline", r.asDocuments(body)), m)
		r.checkManifestSource(v)
	}
	for _, document := range r.DocumentsIn(body) {
		if document.Kind != yamldoc.List {
			r.checkSeed(document)
		}
		for _, item := range document.Items() {
			r.checkSeed(item)
		}
	}
}
