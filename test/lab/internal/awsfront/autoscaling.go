package awsfront

import (
	"net/http"
	"slices"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// An instance with a lifecycle state is in a group named CLUSTER-PROFILE, and
// every group has this termination hook.
const hookName = "nodeboot"

func groupName(i vpc.Instance) string {
	return i.Tags["nodeboot:cluster"] + "-" + i.Profile
}

func (f *Front) describeGroupInstances(w http.ResponseWriter, req *request) {
	type member struct {
		ID    string `xml:"InstanceId"`
		Group string `xml:"AutoScalingGroupName"`
		State string `xml:"LifecycleState"`
	}
	var reply struct {
		Members []member `xml:"DescribeAutoScalingInstancesResult>AutoScalingInstances>member"`
	}
	ids := req.numbered("InstanceIds.member.%d")
	for _, i := range f.instances.List() {
		if i.Lifecycle == "" || len(ids) > 0 && !slices.Contains(ids, i.ID) {
			continue
		}
		state := i.Lifecycle
		if state == "Terminated" {
			state = "Terminating:Wait"
		}
		reply.Members = append(reply.Members, member{i.ID, groupName(i), state})
	}
	writeXML(w, "DescribeAutoScalingInstances", reply)
}

func describeHooks(w http.ResponseWriter) {
	type hook struct {
		LifecycleHookName, LifecycleTransition, DefaultResult string
		HeartbeatTimeout                                      int
	}
	writeXML(w, "DescribeLifecycleHooks", struct {
		Hook hook `xml:"DescribeLifecycleHooksResult>LifecycleHooks>member"`
	}{hook{hookName, "autoscaling:EC2_INSTANCE_TERMINATING", "CONTINUE", 300}})
}

// completeLifecycleAction leaves the instance running, so that a test can look
// at it. The log of calls shows that the hook was completed.
func (f *Front) completeLifecycleAction(w http.ResponseWriter, req *request) {
	_, waiting := f.instances.Find(func(i vpc.Instance) bool {
		return i.ID == req.form.Get("InstanceId") && i.Lifecycle == "Terminated" && groupName(i) == req.form.Get("AutoScalingGroupName")
	})
	if !waiting || req.form.Get("LifecycleHookName") != hookName {
		req.refuse(w, http.StatusBadRequest, "ValidationError", "No active Lifecycle Action found with instance ID "+req.form.Get("InstanceId"))
		return
	}
	writeXML(w, "CompleteLifecycleAction", struct {
		Result string `xml:"CompleteLifecycleActionResult"`
	}{})
}
