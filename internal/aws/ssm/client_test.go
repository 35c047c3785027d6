package ssm_test

import (
	"fmt"
	"testing"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

// accountWith stores n parameters. If they need several pages, the server leaves the first one empty.
func accountWith(n int) *awstest.AWS {
	account := awstest.New()
	for i := range n {
		account.Parameters.Set(fmt.Sprint("/demo/", i), "value")
	}
	return account
}

func TestListReadsPastAnEmptyPage(t *testing.T) {
	found, err := ssm.New(accountWith(25).Session()).List(t.Context(), "/demo")
	if err != nil || len(found) != 25 {
		t.Errorf("got %d of 25 parameters, %v", len(found), err)
	}
}

func TestListReturnsNothingIfALaterPageFails(t *testing.T) {
	account, pages := accountWith(25), 0
	account.Intercept(func(string) *awstest.Error {
		if pages++; pages > 2 {
			return &awstest.Error{Code: "AccessDeniedException"}
		}
		return nil
	})
	if found, err := ssm.New(account.Session()).List(t.Context(), "/demo"); !aws.Denied(err) || found != nil {
		t.Errorf("got %d parameters, %v", len(found), err)
	}
}
