package rootapp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// application is the part of Argo CD's Application that the agent reads.
type application struct {
	metav1.ObjectMeta `json:"metadata"`
	// Operation is a sync that has been asked for, or is running.
	Operation manifest.Fields `json:"operation"`
	Spec      struct {
		Source     manifest.Fields   `json:"source"`
		Sources    []manifest.Fields `json:"sources"`
		SyncPolicy struct {
			Automated *struct {
				Enabled *bool `json:"enabled"`
			} `json:"automated"`
		} `json:"syncPolicy"`
	} `json:"spec"`
	Status struct {
		ReconciledAt metav1.Time `json:"reconciledAt"`
		Sync         struct {
			Status    string   `json:"status"`
			Revision  string   `json:"revision"`
			Revisions []string `json:"revisions"`
		} `json:"sync"`
		Health struct {
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"health"`
		Conditions []struct {
			Type    string `json:"type"`
			Message string `json:"message"`
		} `json:"conditions"`
		OperationState struct {
			Operation  manifest.Fields `json:"operation"`
			Phase      string          `json:"phase"`
			Message    string          `json:"message"`
			StartedAt  metav1.Time     `json:"startedAt"`
			FinishedAt metav1.Time     `json:"finishedAt"`
			SyncResult struct {
				Resources []resource `json:"resources"`
			} `json:"syncResult"`
		} `json:"operationState"`
		Resources []resource `json:"resources"`
	} `json:"status"`
}

// resource is an object that an Application manages.
type resource struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// HookPhase is, in a sync's result, "Running" while the sync waits for this object.
	HookPhase string `json:"hookPhase"`
}

func (r resource) isApplication() bool { return r.Group == "argoproj.io" && r.Kind == "Application" }

func applications(client *kube.Client, namespace string) dynamic.ResourceInterface {
	return client.Dynamic.Resource(schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"}).Namespace(namespace)
}

func getRoot(ctx context.Context, env addon.Env) (*application, error) {
	return getApplication(ctx, env.Kube, argocd.Namespace, env.Spec.ArgoCD.RootApp.Name)
}

// getApplication returns nil if there is none of that name.
func getApplication(ctx context.Context, client *kube.Client, namespace, name string) (*application, error) {
	live, err := addon.Ref{APIVersion: argocd.APIVersion, Kind: "Application", Namespace: namespace, Name: name}.Get(ctx, client)
	if live == nil {
		return nil, err
	}
	app := &application{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, app); err != nil {
		return nil, fmt.Errorf("read the Application %s: %w", name, err)
	}
	return app, nil
}

func (a *application) patch(ctx context.Context, client *kube.Client, change manifest.Fields) error {
	patch, err := json.Marshal(change)
	if err == nil {
		_, err = applications(client, a.Namespace).Patch(ctx, a.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.Manager})
	}
	if err != nil {
		return fmt.Errorf("patch the Application %s: %w", a.Name, err)
	}
	return nil
}

// walk visits each Application below a, nearest first, until visit returns false. It reads them one
// by one, because a list of some hundred Applications takes tens of megabytes.
func (a *application) walk(ctx context.Context, client *kube.Client, visit func(parent, child *application) bool) error {
	seen := map[string]bool{a.Namespace + "/" + a.Name: true} // an Application may manage itself
	for parents := []*application{a}; len(parents) > 0; parents = parents[1:] {
		for _, r := range parents[0].Status.Resources {
			if !r.isApplication() || seen[r.Namespace+"/"+r.Name] {
				continue
			}
			seen[r.Namespace+"/"+r.Name] = true
			child, err := getApplication(ctx, client, r.Namespace, r.Name)
			switch {
			case err != nil:
				return err
			case child == nil:
			case !visit(parents[0], child):
				return nil
			case slices.ContainsFunc(child.Status.Resources, resource.isApplication):
				parents = append(parents, child)
			}
		}
	}
	return nil
}

func (a *application) automated() bool {
	policy := a.Spec.SyncPolicy.Automated
	return policy != nil && (policy.Enabled == nil || *policy.Enabled)
}

// syncsOldSource reports whether an automatic sync is under way from a source that the spec no longer has.
func (a *application) syncsOldSource() bool {
	operation := a.Status.OperationState.Operation
	automatic, _, _ := unstructured.NestedBool(operation, "initiatedBy", "automated")
	sync, _ := operation["sync"].(manifest.Fields)
	if a.Status.OperationState.Phase != "Running" || !automatic {
		return false
	}
	// Only these are compared, since Argo CD leaves out of its copy whatever is empty or unknown to it.
	places := func(source manifest.Fields, sources []manifest.Fields) (all []string) {
		if len(sources) == 0 {
			sources = append(sources, source)
		}
		for _, s := range sources {
			all = append(all, manifest.Text(s, "repoURL"), manifest.Text(s, "path"), manifest.Text(s, "chart"), manifest.Text(s, "targetRevision"))
		}
		return all
	}
	source, _ := sync["source"].(manifest.Fields)
	sources := manifest.List(sync, "sources")
	// An older Argo CD names none, and reads the spec at each retry.
	return (source != nil || len(sources) > 0) && !slices.Equal(places(source, sources), places(a.Spec.Source, a.Spec.Sources))
}

// converged reports whether the Application is Synced and Healthy.
func (a *application) converged() bool {
	return a.Status.Sync.Status == "Synced" && a.Status.Health.Status == "Healthy" && a.failure() == ""
}

// behind reports whether a child keeps its tree from counting as converged. One that waits for a
// person to sync it doesn't, nor does one that differs from Git after a good sync.
func (a *application) behind() bool {
	status := a.Status
	if a.Annotations["argocd.argoproj.io/ignore-healthcheck"] == "true" {
		return false
	}
	return a.failure() != "" || status.Sync.Status == "" || status.OperationState.Phase == "Running" ||
		a.automated() && status.Sync.Status != "Synced" && status.OperationState.Phase != "Succeeded" ||
		slices.Contains([]string{"Progressing", "Degraded", "Suspended"}, status.Health.Status)
}

// holds reports whether the parent's sync is waiting for this child.
func (a *application) holds(parent *application) bool {
	sync := parent.Status.OperationState
	return sync.Phase == "Running" && slices.ContainsFunc(sync.SyncResult.Resources, func(r resource) bool {
		return r.isApplication() && r.Namespace == a.Namespace && r.Name == a.Name && r.HookPhase == "Running"
	})
}

// gaveUpDuring reports whether auto-sync has given up on a sync that began while the parent's last
// sync was still going through its waves. A sync that a person terminated doesn't count.
func (a *application) gaveUpDuring(parent *application) bool {
	own, waves := a.Status.OperationState, parent.Status.OperationState
	return a.automated() && a.Operation == nil && a.Status.Sync.Status != "Synced" &&
		(own.Phase == "Failed" || own.Phase == "Error") && !strings.Contains(own.Message, "Operation terminated") &&
		waves.Phase == "Succeeded" && !own.StartedAt.Before(&waves.StartedAt) && own.StartedAt.Before(&waves.FinishedAt)
}

// failure returns the first of Argo CD's conditions that is an error, or "".
func (a *application) failure() string {
	for _, condition := range a.Status.Conditions {
		if strings.HasSuffix(condition.Type, "Error") {
			return condition.Type + ": " + kube.Brief(condition.Message)
		}
	}
	return ""
}

// state is such as "OutOfSync, Progressing".
func (a *application) state() string {
	return cmp.Or(a.Status.Sync.Status, "Unknown") + ", " + cmp.Or(a.Status.Health.Status, "Unknown")
}

// describe gives the name, the state, and whatever Argo CD has to say about it.
func (a *application) describe() string {
	operation, reason := a.Status.OperationState, cmp.Or(a.failure(), kube.Brief(a.Status.Health.Message))
	switch {
	case reason != "":
	case operation.Phase != "" && operation.Phase != "Succeeded":
		reason = kube.Brief(operation.Message)
	case !a.automated() && a.Status.Sync.Status == "OutOfSync":
		reason = "it has no automated sync policy, so a person must sync it"
	}
	return strings.TrimSuffix(a.Name+" is "+a.state()+": "+reason, ": ")
}
