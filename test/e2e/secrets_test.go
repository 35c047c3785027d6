//go:build e2e && full

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// readerPolicy has the reads of ReadOnlyAccess and AmazonSSMManagedInstanceCore, and every use of KMS besides.
const readerPolicy = `{"Statement": [{"Effect": "Allow", "Action": ["ssm:Get*", "s3:Get*", "s3:List*", "kms:*"], "Resource": "*"}]}`

// Terraform has run first, so the key exists while the released agent still writes without it.
func TestReaderOfTheAccountGetsNoSecret(t *testing.T) {
	const prefix = "/nodeboot/vault"
	release := lab.BuildRelease(t, releaseCommit)
	l := lab.Start(t)
	l.S3(t, "PUT", "/backups", "")
	l.Publish(t, "name: vault\nreconcile: {interval: 10s}\nargocd: {enabled: false}\nbackup: {bucket: backups}\n", "--balancer", "--infrastructure")
	l.Run(t, "policy", "reader", lab.WriteFile(t, readerPolicy))
	plane := l.Launch(t, "control-plane", release.LaunchFlags()...)
	l.WaitDone(t)

	id := l.Parameter(t, prefix+"/id")
	joinData, certificateKey := prefix+"/join/"+id, prefix+"/private/"+id+"/certificate-key"
	backup := "/backups/vault/" + backupName.FindString(plane.Exec(t, "agent", "backup")) + ".zip"
	reads := [][]string{{"parameter", "get", joinData}, {"parameter", "get", certificateKey}, {"s3", "GET", backup}}
	// readBy checks that the role gets each secret, or else that KMS refuses it.
	readBy := func(role string, gets bool) func() error {
		return func() (problems error) {
			for _, read := range reads {
				_, err := l.Try(append(read, "--as", role)...)
				if gets && err != nil || !gets && !strings.Contains(fmt.Sprint(err), "perform: kms:Decrypt") {
					problems = errors.Join(problems, fmt.Errorf("%s, %s: %.300s", role, read, fmt.Sprint(err)))
				}
			}
			return problems
		}
	}
	type secrets struct{ Token, Key, KMSKey string }
	read := func(t *testing.T, names ...string) (s secrets) {
		t.Helper()
		for _, name := range names {
			if err := json.Unmarshal([]byte(l.Parameter(t, name)), &s); err != nil {
				t.Fatal(err)
			}
		}
		return s
	}

	lab.Within(t, time.Minute, "the reader gets all that the release wrote", readBy("reader", true))
	exposed := read(t, joinData, certificateKey)

	installCheckout(t, plane)
	lab.Within(t, 2*time.Minute, "the reader gets nothing", readBy("reader", false))

	t.Run("what is left in the parameters' history is of no use", func(t *testing.T) {
		if now := read(t, joinData, certificateKey); now.Token == exposed.Token || now.Key == exposed.Key {
			t.Error("a secret is the same as before")
		}
		lab.Within(t, 20*time.Second, "the earlier token is cut short", func() error {
			text := l.Kubectl(t, "get", "secret", "--namespace=kube-system", "bootstrap-token-"+exposed.Token[:6], "--template={{.data.expiration | base64decode}}")
			if expires, err := time.Parse(time.RFC3339, text); err != nil || time.Until(expires) > 5*time.Minute {
				return fmt.Errorf("it expires at %s", text)
			}
			return nil
		})
	})

	t.Run("an administrator gets everything", func(t *testing.T) {
		l.Run(t, "policy", "administrator", lab.WriteFile(t, readerPolicy))
		if err := readBy("administrator", true)(); err != nil {
			t.Error(err)
		}
	})

	t.Run("deleted secrets come back under the key, and nodes join with them", func(t *testing.T) {
		l.Run(t, "parameter", "delete", joinData)
		l.Run(t, "parameter", "delete", certificateKey)
		l.Launch(t, "worker", release.LaunchFlags()...)
		l.Launch(t, "control-plane")
		lab.Within(t, 80*time.Second, "both are back", readBy("reader", false))
		l.WaitReady(t)
	})

	t.Run("a running steward moves to another key", func(t *testing.T) {
		next := read(t, joinData).KMSKey + "2"
		l.PutParameter(t, prefix+"/infrastructure", `{"format":1,"kmsKey":"`+next+`"}`)
		lab.Within(t, time.Minute, "both secrets are under it", func() error {
			if join, key := read(t, joinData).KMSKey, read(t, certificateKey).KMSKey; join != next || key != next {
				return fmt.Errorf("they are under %s and %s", join, key)
			}
			return nil
		})
	})

	for _, call := range l.Calls(t) {
		if call.Policy == "denied" {
			t.Errorf("%s: %s on %s was denied", call.Caller, call.Action, call.Resources)
		}
	}
}
