package awstest

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
)

// SetInstance adds or replaces an instance.
func (a *AWS) SetInstance(i ec2.Instance) {
	a.mu.Lock()
	defer a.mu.Unlock()
	tags := map[string]string{}
	maps.Copy(tags, i.Tags)
	i.Tags = tags
	a.instances[i.ID] = i
}

// Unlist makes EC2 omit an instance.
func (a *AWS) Unlist(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.instances, id)
}

// Tag returns the value of one tag.
func (a *AWS) Tag(id, key string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.instances[id].Tags[key]
}

func (a *AWS) serveEC2(action string, r *http.Request) ([]byte, *Error) {
	var body []byte
	switch action {
	case "DescribeInstances":
		ids, next := page(a.matching(r), r.FormValue("NextToken"), 5)
		body = fmt.Appendf(body, "<nextToken>%s</nextToken><reservationSet><item><instancesSet>", next)
		for _, id := range ids {
			body = appendInstance(body, a.instances[id])
		}
		body = append(body, "</instancesSet></item></reservationSet>"...)
	case "DescribeTags":
		tags := maps.Clone(a.instances[r.FormValue("Filter.1.Value.1")].Tags)
		keys, next := page(slices.Sorted(maps.Keys(tags)), r.FormValue("NextToken"), 5)
		maps.DeleteFunc(tags, func(key, _ string) bool { return !slices.Contains(keys, key) })
		body = appendTags(fmt.Appendf(body, "<nextToken>%s</nextToken>", next), tags)
	case "CreateTags":
		instance, ok := a.instances[r.FormValue("ResourceId.1")]
		if !ok {
			return nil, &Error{Code: "InvalidInstanceID.NotFound"}
		}
		instance.Tags[r.FormValue("Tag.1.Key")] = r.FormValue("Tag.1.Value")
	default:
		return nil, &Error{Code: "InvalidAction"}
	}
	return fmt.Appendf(nil, "<%[1]sResponse>%[2]s</%[1]sResponse>", action, body), nil
}

func (a *AWS) matching(r *http.Request) []string {
	filter := r.FormValue("Filter.1.Name")
	var ids []string
	for id, i := range a.instances {
		value, ok := map[string]string{"instance-id": id, "private-dns-name": i.PrivateDNS}[filter]
		if key, isTag := strings.CutPrefix(filter, "tag:"); isTag {
			value, ok = i.Tags[key]
		}
		for name, patterns := range r.Form {
			// EC2's star matches slashes too.
			matches, _ := path.Match(strings.ReplaceAll(patterns[0], "/", "|"), strings.ReplaceAll(value, "/", "|"))
			if ok && matches && strings.HasPrefix(name, "Filter.1.Value.") {
				ids = append(ids, id)
				break
			}
		}
	}
	slices.Sort(ids)
	return ids
}

func appendInstance(body []byte, i ec2.Instance) []byte {
	body = fmt.Appendf(body, "<item><instanceId>%s</instanceId><instanceState><name>%s</name></instanceState>"+
		"<placement><availabilityZone>%s</availabilityZone></placement><instanceType>%s</instanceType>"+
		"<privateDnsName>%s</privateDnsName><dnsName>%s</dnsName><launchTime>%s</launchTime>",
		i.ID, i.State, i.Zone, i.Type, i.PrivateDNS, i.PublicDNS, i.Launched.UTC().Format(time.RFC3339))
	if i.PrivateIP.IsValid() {
		body = fmt.Appendf(body, "<privateIpAddress>%s</privateIpAddress>", i.PrivateIP)
	}
	body = append(body, "<networkInterfaceSet><item><privateIpAddressesSet>"...)
	for _, address := range i.Addresses {
		body = fmt.Appendf(body, "<item><privateIpAddress>%s</privateIpAddress></item>", address)
	}
	body = append(body, "</privateIpAddressesSet></item></networkInterfaceSet>"...)
	return append(appendTags(body, i.Tags), "</item>"...)
}

func appendTags(body []byte, tags map[string]string) []byte {
	body = append(body, "<tagSet>"...)
	for key, value := range tags {
		body = fmt.Appendf(body, "<item><key>%s</key><value>%s</value></item>", html.EscapeString(key), html.EscapeString(value))
	}
	return append(body, "</tagSet>"...)
}

// Hold puts every instance in an Auto Scaling group whose termination hook of this name holds it.
func (a *AWS) Hold(hook string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.hooks[hook] = true
}

// Held reports whether a hook has yet to be completed.
func (a *AWS) Held(hook string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.hooks[hook]
}

func (a *AWS) serveAutoScaling(action string, r *http.Request) ([]byte, *Error) {
	var body string
	switch action {
	case "DescribeAutoScalingInstances":
		if len(a.hooks) > 0 {
			body = "<AutoScalingInstances><member><AutoScalingGroupName>pool</AutoScalingGroupName>" +
				"<LifecycleState>Terminating:Wait</LifecycleState></member></AutoScalingInstances>"
		}
	case "DescribeLifecycleHooks":
		for name := range a.hooks {
			body += "<member><LifecycleHookName>" + name + "</LifecycleHookName>" +
				"<LifecycleTransition>autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition></member>"
		}
		body = "<LifecycleHooks>" + body + "</LifecycleHooks>"
	case "CompleteLifecycleAction":
		name := r.FormValue("LifecycleHookName")
		if !a.hooks[name] {
			return nil, &Error{Code: "ValidationError", Message: "No active Lifecycle Action found"}
		}
		a.hooks[name] = false
	default:
		return nil, &Error{Code: "InvalidAction"}
	}
	return fmt.Appendf(nil, "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", action, body), nil
}
