package ssm_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

func TestOnlyASparingReadUnderThrottlingIsAnsweredFromMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := awstest.New()
		parameters, sparing := ssm.WithBackoff(ssm.New(account.Session())), ssm.Sparingly(t.Context())
		put := func(value string) {
			if err := account.Parameters.Put(t.Context(), ssm.Write{Name: "/a", Value: value, Overwrite: true}); err != nil {
				t.Fatal(err)
			}
		}
		want := func(ctx context.Context, value string, names ...string) {
			t.Helper()
			if found, err := parameters.Get(ctx, names...); found["/a"].Value != value || (err == nil) != (value != "") {
				t.Errorf("%v: got %v, %v; want %q", names, found, err, value)
			}
		}
		put("1")
		want(sparing, "1", "/a", "/missing")
		put("2")
		want(sparing, "2", "/a")

		account.Intercept(func(string) *awstest.Error { return &awstest.Error{Code: "ThrottlingException"} })
		want(sparing, "2", "/a", "/missing")
		want(sparing, "", "/missing", "/a")
		want(sparing, "", "/a", "/unknown")
		want(t.Context(), "", "/a")
		time.Sleep(5 * time.Minute)
		want(sparing, "", "/a")
	})
}
