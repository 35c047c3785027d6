package awsfront

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// parameterVersion is one value in a parameter's history. Each has a KMS key of its own.
type parameterVersion struct {
	arn     string
	version int
}

// storedParameter is the fields of SSM's replies that the front looks at.
type storedParameter struct {
	Name, Type string
	Version    int
	Value      json.RawMessage
}

func parameterARN(name string) string {
	return vpc.ARN("ssm", "parameter/"+strings.TrimPrefix(name, "/"))
}

// putParameter notes the key of the new version. A write that names none goes back to aws/ssm.
func (f *Front) putParameter(w http.ResponseWriter, req *request) {
	arn := parameterARN(req.ssm.Name)
	if !f.useKey(w, req, "kms:Encrypt", req.ssm.KeyID, arn) {
		return
	}
	f.puts.Lock()
	defer f.puts.Unlock()
	reply := f.askMoto(req.http)
	var written storedParameter
	if json.Unmarshal(reply.Body.Bytes(), &written) == nil {
		f.parameterKeys[parameterVersion{arn, written.Version}] = req.ssm.KeyID
	}
	relay(w, reply)
}

// getParameters serves each call that returns values. One value that the caller may not decrypt
// fails the whole call.
func (f *Front) getParameters(w http.ResponseWriter, req *request) {
	reply := f.askMoto(req.http)
	var found struct {
		Parameter  storedParameter
		Parameters []storedParameter
	}
	_ = json.Unmarshal(reply.Body.Bytes(), &found) // an error holds no value
	for _, p := range append(found.Parameters, found.Parameter) {
		switch arn := parameterARN(p.Name); {
		case p.Type != "SecureString":
		case !req.ssm.WithDecryption:
			// moto's ciphertext is the value with a prefix.
			reply.Body = bytes.NewBuffer(bytes.ReplaceAll(reply.Body.Bytes(), p.Value, []byte(strconv.Quote(rand.Text()))))
			reply.Header().Del("Content-Length")
		case !f.useKey(w, req, "kms:Decrypt", f.keyOf(parameterVersion{arn, p.Version}), arn):
			return
		}
	}
	relay(w, reply)
}

// keyOf waits for a write that moto has already taken.
func (f *Front) keyOf(v parameterVersion) string {
	f.puts.Lock()
	defer f.puts.Unlock()
	return f.parameterKeys[v]
}
