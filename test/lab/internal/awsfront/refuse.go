package awsfront

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"time"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// refuse writes an error in the service's own protocol.
func (req *request) refuse(w http.ResponseWriter, status int, code, message string) {
	if req.service == "ssm" {
		w.Header().Set("Content-Type", "application/x-amz-json-1.1")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"__type": code, "message": message})
		return
	}
	body := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, html.EscapeString(message))
	switch req.service {
	case "s3":
	case "ec2":
		body = "<Response><Errors>" + body + "</Errors></Response>"
	default:
		body = "<ErrorResponse>" + body + "</ErrorResponse>"
	}
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	_, _ = fmt.Fprint(w, body)
}

func (req *request) refuseAsDenied(w http.ResponseWriter, resource string) {
	message := fmt.Sprintf("User: arn:aws:sts::%s:assumed-role/%s/%s is not authorized to perform: %s on resource: %s"+
		" because no identity-based policy allows the %[4]s action", vpc.Account, req.caller.Role, req.caller.ID, req.action, resource)
	switch req.service {
	case "ssm":
		req.refuse(w, http.StatusBadRequest, "AccessDeniedException", message)
	case "ec2":
		req.refuse(w, http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation. "+message)
	default:
		req.refuse(w, http.StatusForbidden, "AccessDenied", message)
	}
}

func (req *request) refuseAsThrottled(w http.ResponseWriter) {
	switch req.service {
	case "ssm":
		req.refuse(w, http.StatusBadRequest, "ThrottlingException", "Rate exceeded")
	case "ec2":
		req.refuse(w, http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
	case "s3":
		req.refuse(w, http.StatusServiceUnavailable, "SlowDown", "Please reduce your request rate.")
	default:
		req.refuse(w, http.StatusBadRequest, "Throttling", "Rate exceeded")
	}
}

// refuseAsExpired answers as AWS does when its clock is ahead of the caller's.
// Nodes share the machine's clock, so this is the only way to show skew.
func (req *request) refuseAsExpired(w http.ResponseWriter, skew time.Duration) {
	const stamp, allowed = "20060102T150405Z", 5 * time.Minute
	now := time.Now().UTC().Add(skew)
	w.Header().Set("Date", now.Format(http.TimeFormat))
	switch req.service {
	case "ec2":
		req.refuse(w, http.StatusBadRequest, "RequestExpired", "Request has expired.")
	case "s3":
		req.refuse(w, http.StatusForbidden, "RequestTimeTooSkewed", "The difference between the request time and the current time is too large.")
	default:
		req.refuse(w, http.StatusBadRequest, "InvalidSignatureException", fmt.Sprintf("Signature expired: %s is now earlier than %s (%s - 5 min.)",
			time.Now().UTC().Format(stamp), now.Add(-allowed).Format(stamp), now.Format(stamp)))
	}
}
