package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/jointoken"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// joinData keeps a fresh token in SSM. It needs no other step, so that workers never wait for add-ons.
func joinData(e *Env) engine.Step {
	publisher := joinDataPublisher(e)
	// The agent points its own admin.conf at a new endpoint only once that works, so new nodes follow the file.
	if !e.inAdoptedCluster() {
		publisher.Endpoint = ""
	}
	return engine.Step{Name: "join-data", Mode: engine.Duty, Interval: time.Minute, Watch: publisher.Watch, Check: publisher.CheckToken}
}

// sharedCerts keeps the shared certificates where a new control plane can fetch them.
func sharedCerts(e *Env) engine.Step {
	publisher := joinDataPublisher(e)
	return engine.Step{Name: "shared-certs", Mode: engine.Duty, Interval: time.Minute, Watch: publisher.Watch, Check: publisher.CheckCertificates}
}

func joinDataPublisher(e *Env) *jointoken.Publisher {
	return &jointoken.Publisher{
		Kube: e.Kube, Cluster: e.Rendezvous, Files: e.View, Endpoint: e.Spec.Kubernetes.Endpoint, KMSKey: e.Infrastructure.KMSKey,
	}
}
