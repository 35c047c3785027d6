package ec2_test

import (
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
)

func TestCensusCountsAnUnlistedInstanceAsTerminatedOnlyIfItIsOld(t *testing.T) {
	account := awstest.New()
	for id, state := range map[string]string{"i-1": ec2.Running, "i-2": "stopped", "i-3": ec2.Terminated} {
		account.SetInstance(ec2.Instance{ID: id, State: state})
	}
	now, lastYear := time.Now(), time.Now().AddDate(-1, 0, 0)
	census, err := ec2.New(account.Session()).Census(t.Context(), map[string]time.Time{"i-1": lastYear, "i-2": lastYear, "i-3": now, "i-new": now, "i-old": lastYear})
	if want := "i-1 and i-new are running, i-2 is stopped, i-3 and i-old are terminated"; err != nil || census.String() != want {
		t.Errorf("got %q, %v", census, err)
	}
}
