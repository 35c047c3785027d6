package awstest

import (
	"cmp"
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
		ids, refusal := a.described(r)
		if refusal != nil {
			return nil, refusal
		}
		ids, next := page(ids, r.FormValue("NextToken"), cmp.Or(a.InstancesPerPage, 5))
		body = fmt.Appendf(body, "<nextToken>%s</nextToken><reservationSet><item><instancesSet>", next)
		for _, id := range ids {
			body = appendInstance(body, a.instances[id], a.mappings(id))
		}
		body = append(body, "</instancesSet></item></reservationSet>"...)
	case "DescribeTags":
		items, next := page(a.matchingTags(r), r.FormValue("NextToken"), 5)
		body = fmt.Appendf(body, "<nextToken>%s</nextToken><tagSet>%s</tagSet>", next, strings.Join(items, ""))
	case "DescribeVolumes":
		body = a.describeVolume(r.FormValue("VolumeId.1"))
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

// Disrupt makes DescribeInstances fail unless it names instances of other zones by ID. An empty zone ends that.
func (a *AWS) Disrupt(zone string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.disrupted = zone
}

// described returns the IDs of the instances that a DescribeInstances asks for.
func (a *AWS) described(r *http.Request) ([]string, *Error) {
	ids := numbered(r, "InstanceId")
	switch {
	case len(ids) > 0 && r.Form.Has("MaxResults"):
		return nil, &Error{Code: "InvalidParameterCombination"}
	case slices.ContainsFunc(ids, func(id string) bool { return a.instances[id].ID == "" }):
		return nil, &Error{Code: "InvalidInstanceID.NotFound"}
	case a.disrupted != "" && (len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return a.instances[id].Zone == a.disrupted })):
		return nil, &Error{Code: "Unavailable", Status: http.StatusServiceUnavailable}
	case len(ids) > 0:
		return ids, nil
	}
	passes := filter(r)
	for id, i := range a.instances {
		facts := map[string]string{"instance-id": id, "private-dns-name": i.PrivateDNS}
		for key, value := range i.Tags {
			facts["tag:"+key] = value
		}
		if passes(facts) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// matchingTags returns the XML of each tag that a DescribeTags asks for.
func (a *AWS) matchingTags(r *http.Request) (items []string) {
	passes := filter(r)
	for id, i := range a.instances {
		for key, value := range i.Tags {
			if passes(map[string]string{"resource-id": id, "resource-type": "instance", "key": key, "value": value}) {
				items = append(items, fmt.Sprintf("<item><resourceId>%s</resourceId><key>%s</key><value>%s</value></item>",
					id, html.EscapeString(key), html.EscapeString(value)))
			}
		}
	}
	slices.Sort(items)
	return items
}

// filter returns whether facts, by a filter's name, pass all of the request's filters.
func filter(r *http.Request) func(facts map[string]string) bool {
	// A filter may have hundreds of values, and a test thousands of instances.
	exact, wild := map[string]map[string]bool{}, map[string][]string{}
	for n := 1; r.Form.Has(fmt.Sprintf("Filter.%d.Name", n)); n++ {
		name := r.Form.Get(fmt.Sprintf("Filter.%d.Name", n))
		exact[name] = map[string]bool{}
		for _, pattern := range numbered(r, fmt.Sprintf("Filter.%d.Value", n)) {
			if strings.ContainsAny(pattern, `*?\`) {
				wild[name] = append(wild[name], pattern)
			} else {
				exact[name][pattern] = true
			}
		}
	}
	return func(facts map[string]string) bool {
		for name, values := range exact {
			value, known := facts[name]
			if !known || !values[value] && !slices.ContainsFunc(wild[name], func(pattern string) bool { return fits(pattern, value) }) {
				return false
			}
		}
		return true
	}
}

func fits(pattern, value string) bool {
	// EC2's star matches slashes too.
	matches, _ := path.Match(strings.ReplaceAll(pattern, "/", "|"), strings.ReplaceAll(value, "/", "|"))
	return matches
}

func numbered(r *http.Request, list string) (values []string) {
	for n := 1; r.Form.Has(fmt.Sprint(list, ".", n)); n++ {
		values = append(values, r.Form.Get(fmt.Sprint(list, ".", n)))
	}
	return values
}

func appendInstance(body []byte, i ec2.Instance, mappings string) []byte {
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
	body = append(body, "</privateIpAddressesSet></item></networkInterfaceSet>"+mappings...)
	return append(appendTags(body, i.Tags), "</item>"...)
}

func appendTags(body []byte, tags map[string]string) []byte {
	body = append(body, "<tagSet>"...)
	for key, value := range tags {
		body = fmt.Appendf(body, "<item><key>%s</key><value>%s</value></item>", html.EscapeString(key), html.EscapeString(value))
	}
	return append(body, "</tagSet>"...)
}
