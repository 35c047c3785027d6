package metadata

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

func TestTokensBelongToOneInstanceAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table vpc.Table
		add := func(i vpc.Instance) vpc.Instance {
			i.Tags = map[string]string{"a": "1", "b": "2"}
			i, err := table.Add(i)
			if err != nil {
				t.Fatal(err)
			}
			return i
		}
		tagged, untagged, server := add(vpc.Instance{}), add(vpc.Instance{NoIMDSTags: true}), New(&table)
		ask := func(from vpc.Instance, method, path, token string) *httptest.ResponseRecorder {
			request, reply := httptest.NewRequest(method, "/latest/"+path, nil), httptest.NewRecorder()
			request.RemoteAddr = from.Address.String() + ":1"
			request.Header.Set(ttlHeader, "60")
			request.Header.Set(tokenHeader, token)
			server.ServeHTTP(reply, request)
			return reply
		}
		logIn := func(i vpc.Instance) string { return ask(i, http.MethodPut, "api/token", "").Body.String() }
		expect := func(from vpc.Instance, token string, status int) {
			t.Helper()
			reply := ask(from, http.MethodGet, "meta-data/tags/instance", token)
			if reply.Code != status || status == http.StatusOK && reply.Body.String() != "a\nb" {
				t.Errorf("got %d %q, want %d", reply.Code, reply.Body, status)
			}
		}
		token := logIn(tagged)
		expect(tagged, "", http.StatusUnauthorized)
		expect(tagged, token, http.StatusOK)
		expect(untagged, token, http.StatusUnauthorized)
		expect(untagged, logIn(untagged), http.StatusNotFound)
		time.Sleep(time.Minute)
		expect(tagged, token, http.StatusUnauthorized)
	})
}
