package redact_test

import (
	"testing"

	"github.com/nodeboot/nodeboot/internal/report/redact"
)

func TestSecretsAreMaskedWhereverTheyShow(t *testing.T) {
	const begin, end = "-----BEGIN EC PRIVATE KEY-----\n", "-----END EC PRIVATE KEY-----"
	for text, want := range map[string]string{
		"token abcdef.0123456789abcdef is gone":        "token abcdef.[redacted] is gone",
		"a\n" + begin + "MHc\n" + end + "\nb":          "a\n[redacted]\nb",
		"cut: " + begin + "MHc+/=\nAAA":                "cut: [redacted]",
		"    client-key-data: QUJD":                    "    client-key-data: [redacted]",
		"+  certificateKey: 00ff":                      "+  certificateKey: [redacted]",
		"kubeadm join --certificate-key 00ff --v 2":    "kubeadm join --certificate-key [redacted] --v 2",
		`Environment="HTTP_PROXY=http://me:p@ss@p:80"`: `Environment="HTTP_PROXY=http://me:[redacted]@p:80"`,
		"https://aaaaaaaaaaaaaaaaaaaaaaaa@git/r":       "https://[redacted]@git/r",
		"AWS_SECRET_ACCESS_KEY=abc/d X=1":              "AWS_SECRET_ACCESS_KEY=[redacted] X=1",
		"password = 'a b'":                             "password = [redacted]",
		"auth = 'bWU6cHc='":                            "auth = [redacted]",
		`{"SessionToken":"a\"b","x":1}`:                `{"SessionToken":"[redacted]","x":1}`,
		"Authorization: Bearer abc":                    "Authorization: Bearer [redacted]",
		"authorization = ['Basic abc']":                "authorization = ['Basic [redacted]']",
		"sent eyJhbGciOiJub25lIn0.e30.c2ln":            "sent [redacted]",
	} {
		if got := redact.Secrets(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestWhatHelpsDiagnosisIsKept(t *testing.T) {
	for _, text := range []string{
		"making a token: connection refused", "ssh://git@example.com:22/repo.git", "ip-10-0-1-2.eu-west-1.compute.internal",
		"--service-account-key-file=/etc/kubernetes/pki/sa.pub", "--enable-bootstrap-token-auth=true",
		"sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
	} {
		if got := redact.Secrets(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestControlsCannotDriveATerminal(t *testing.T) {
	if got, want := redact.Controls("é\x1b[2J\u009b\u202e\r\xff\tb\r\n"), "é\ufffd[2J\ufffd\ufffd\ufffd\ufffd\tb\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
