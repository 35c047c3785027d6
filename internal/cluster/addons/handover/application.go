package handover

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// application is the part of Argo CD's Application that the agent reads.
type application struct {
	Spec struct {
		SyncPolicy struct {
			Automated *struct{} `json:"automated"`
		} `json:"syncPolicy"`
	} `json:"spec"`
	Status struct {
		Sync struct {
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
			Phase   string `json:"phase"`
			Message string `json:"message"`
		} `json:"operationState"`
		Resources []struct {
			Group     string `json:"group"`
			Kind      string `json:"kind"`
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"resources"`
	} `json:"status"`
}

func (a *application) settled() bool {
	return a.Status.Sync.Status == "Synced" && a.Status.Health.Status == "Healthy" && a.failure() == ""
}

// failure returns the first of Argo CD's conditions that is an error, or "".
func (a *application) failure() string {
	for _, condition := range a.Status.Conditions {
		if strings.HasSuffix(condition.Type, "Error") {
			return condition.Type + ": " + brief(condition.Message)
		}
	}
	return ""
}

// state is such as "OutOfSync, Progressing".
func (a *application) state() string {
	return cmp.Or(a.Status.Sync.Status, "Unknown") + ", " + cmp.Or(a.Status.Health.Status, "Unknown")
}

// story adds to the state whatever Argo CD has to say about it.
func (a *application) story() string {
	operation, reason := a.Status.OperationState, cmp.Or(a.failure(), brief(a.Status.Health.Message))
	switch {
	case reason != "":
	case operation.Phase != "" && operation.Phase != "Succeeded":
		reason = brief(operation.Message)
	case a.Spec.SyncPolicy.Automated == nil && a.Status.Sync.Status == "OutOfSync":
		reason = "it has no automated sync policy, so a person must sync it"
	}
	return strings.TrimSuffix(a.state()+": "+reason, ": ")
}

func (c Cluster) applications(namespace string) dynamic.ResourceInterface {
	return c.Client.Dynamic.Resource(schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"}).Namespace(namespace)
}

// application returns nil if there is none of that name.
func (c Cluster) application(ctx context.Context, namespace, name string) (*application, error) {
	live, err := c.Client.Get(ctx, ref{addons.ArgoAPIVersion, "Application", namespace, name}.stub())
	app := &application{}
	if live != nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, app)
	}
	if err != nil {
		return nil, fmt.Errorf("read the Application %s: %w", name, err)
	}
	if live == nil {
		return nil, nil
	}
	return app, nil
}

// WatchRoot wakes a step when the root Application changes.
func (c Cluster) WatchRoot() kube.WatchFunc {
	namespace, name := addons.RootAppName(c.Spec)
	return kube.Watch(c.applications(namespace), kube.Named(name))
}

// RootStatus gives the root Application's revision, sync and health. Unless it is Synced and
// Healthy, there is also an error with the nearest cause. That is never a failure of the node.
func (c Cluster) RootStatus(ctx context.Context) (note string, err error) {
	namespace, name := addons.RootAppName(c.Spec)
	root, err := c.application(ctx, namespace, name)
	if err != nil {
		return "", err
	}
	if root == nil {
		return "", c.whyNoRoot(ctx, name)
	}
	note = name + ": " + root.state()
	if revision := cmp.Or(root.Status.Sync.Revision, strings.Join(root.Status.Sync.Revisions, ", ")); revision != "" {
		note += " at " + brief(revision)
	}
	if root.settled() {
		return note, nil
	}
	if trouble := c.troubleIn(ctx, addons.ArgoNamespace, argoPods); trouble != nil {
		return note, fmt.Errorf("%s is %s; %w", name, root.story(), trouble)
	}
	if root.failure() != "" {
		return note, fault.Wait("%s is %s", name, root.story()).
			Hint("check argocd.rootApp, and the repository; after mending a credential in SSM, delete its Secret, and the agent seeds it again")
	}
	return note, fault.Wait("%s is %s%s", name, root.story(), c.slowChild(ctx, name, root))
}

// argoPods selects the pods without which nothing syncs.
const argoPods = "app.kubernetes.io/name in (" + addons.ArgoController + "," + addons.ArgoRepoServer + "," + addons.ArgoRedis + ")"

func (c Cluster) whyNoRoot(ctx context.Context, name string) error {
	if !c.Spec.ArgoCDEnabled() {
		return fault.Wait("there is no Application %s, and the agent leaves Argo CD alone here", name).
			Hint("create it yourself, or set argocd.enabled: true")
	}
	err := c.networkUp(ctx)
	if err == nil {
		err = c.ArgoAnswers(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s is not made yet: %w", name, err)
	}
	return fault.Wait("%s is not made yet: see the steward's steps seeds and root-app", name)
}

// slowChild tells of the first child Application that holds the root back, since the root's own
// message at most names it. It is only an aid, so a child that can't be read is passed over.
func (c Cluster) slowChild(ctx context.Context, name string, root *application) string {
	for _, resource := range root.Status.Resources {
		if resource.Group != "argoproj.io" || resource.Kind != "Application" || resource.Name == name {
			continue
		}
		if child, _ := c.application(ctx, resource.Namespace, resource.Name); child != nil && !child.settled() {
			return "; " + resource.Name + " is " + child.story()
		}
	}
	return ""
}

// RootStuck returns Argo CD's message if its first look at the root Application failed inside the
// cluster, as when a Service's rules lag its pod. Argo CD would leave it so for minutes. Until
// Argo CD has had that look, the error is a fault.Wait.
func (c Cluster) RootStuck(ctx context.Context) (string, error) {
	namespace, name := addons.RootAppName(c.Spec)
	root, err := c.application(ctx, namespace, name)
	if root == nil || root.Status.OperationState.Phase != "" {
		return "", err
	}
	switch failure := root.failure(); {
	case failure == "" && root.Status.Sync.Status == "":
		return "", cmp.Or[error](c.troubleIn(ctx, addons.ArgoNamespace, argoPods), fault.Wait("Argo CD has not looked at %s yet", name))
	case strings.Contains(failure, "code = Unavailable"), strings.Contains(failure, addons.ArgoRedis), strings.Contains(failure, ":6379"):
		return failure, nil
	}
	return "", nil
}

// RefreshRoot has Argo CD look at the root Application again.
func (c Cluster) RefreshRoot(ctx context.Context) error {
	namespace, name := addons.RootAppName(c.Spec)
	patch := `{"metadata":{"annotations":{"argocd.argoproj.io/refresh":"normal"}}}`
	if _, err := c.applications(namespace).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: kube.Manager}); err != nil {
		return fmt.Errorf("refresh the Application %s: %w", name, err)
	}
	return nil
}
