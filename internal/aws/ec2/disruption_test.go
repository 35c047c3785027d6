package ec2_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
)

// disrupted returns an account whose zone b is disrupted. In each of the zones a and b, the cluster
// demo has a running and a terminated control plane.
func disrupted() *awstest.AWS {
	account := awstest.New()
	for _, zone := range []string{"a", "b"} {
		for _, state := range []string{ec2.Running, ec2.Terminated} {
			account.SetInstance(ec2.Instance{
				ID: "i-" + zone + "-" + state, State: state, Zone: zone, PrivateDNS: "node", PrivateIP: netip.MustParseAddr("10.0.0.1"),
				Tags: map[string]string{ec2.ClusterTag: "demo", ec2.ProfileTag: "control-plane"},
			})
		}
	}
	account.Disrupt("b")
	return account
}

func TestInstanceInAHealthyZoneDescribesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := disrupted()
		self, err := ec2.New(account.Session()).Describe(t.Context(), "i-a-running")
		if calls := account.Calls(); err != nil || self.PrivateDNS != "node" || len(calls) != 1 {
			t.Errorf("got %+v, %v, in the calls %q", self, err, calls)
		}
	})
}

func TestOnlyWhatEC2DescribesCountsAsTerminated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, old := ec2.New(disrupted().Session()), time.Now().AddDate(-1, 0, 0)
		want := map[string]bool{"i-a-running": false, "i-a-terminated": true, "i-b-running": false, "i-b-terminated": false, "i-forgotten": true}
		recorded := map[string]time.Time{}
		for id := range want {
			recorded[id] = old
		}
		var got map[string]bool
		var err error
		for range 5 {
			got, err = client.TerminatedAmong(t.Context(), recorded)
			time.Sleep(ec2.OmissionSpan)
		}
		if !maps.Equal(got, want) || !errors.Is(err, ec2.ErrDisrupted) {
			t.Errorf("together: got %v, %v", got, err)
		}
		for id, want := range want {
			if got, err := client.Terminated(t.Context(), id, old); got != want || (err != nil) != (id[:4] == "i-b-") {
				t.Errorf("%s: got %t, %v", id, got, err)
			}
		}
		if census, err := client.Census(t.Context(), recorded); !errors.Is(err, ec2.ErrDisrupted) || census.String() != "" {
			t.Errorf("a census of both zones: %q, %v", census, err)
		}
		census, err := client.Census(t.Context(), map[string]time.Time{"i-a-terminated": old, "i-forgotten": old})
		if err != nil || len(census.Terminated) != 2 {
			t.Errorf("a census of the healthy zone: %q, %v", census, err)
		}
	})
}

func TestClusterIsListedByItsTagsDuringADisruption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers = 600
		account := disrupted()
		for n := range workers {
			account.SetInstance(ec2.Instance{
				ID: fmt.Sprint("i-worker-", n), State: ec2.Running, Zone: []string{"a", "b"}[n%2],
				Tags: map[string]string{ec2.StatusTag: "1 demo worker ready -"},
			})
		}
		account.SetInstance(ec2.Instance{ID: "i-other", Zone: "a", Tags: map[string]string{ec2.ClusterTag: "other"}})
		client := ec2.New(account.Session())
		listed, err := client.Cluster(t.Context(), "demo")
		if err != nil || len(listed) != 4+workers {
			t.Fatalf("got %d instances, %v", len(listed), err)
		}
		// The many workers don't keep the few control planes from being described.
		for i, want := range []string{ec2.Running, ec2.Terminated, ec2.Undescribed, ec2.Undescribed} {
			if got := listed[i]; got.State != want || got.Tags[ec2.ProfileTag] != "control-plane" {
				t.Errorf("got %+v, want it %s", got, want)
			}
		}
		if calls := slices.DeleteFunc(account.Calls(), func(c string) bool { return c != "DescribeInstances" }); len(calls) > 100 {
			t.Errorf("it took %d calls", len(calls))
		}

		account.Deny("DescribeTags")
		if _, err := client.Cluster(t.Context(), "demo"); !errors.Is(err, ec2.ErrDisrupted) {
			t.Errorf("without DescribeTags: %v", err)
		}
	})
}

func TestOtherErrorsAreNoDisruption(t *testing.T) {
	for _, refusal := range []awstest.Error{{Code: "UnauthorizedOperation", Status: 403}, {Code: "RequestLimitExceeded", Status: 503}} {
		synctest.Test(t, func(t *testing.T) {
			account := awstest.New()
			account.Intercept(func(string) *awstest.Error { return &refusal })
			_, err := ec2.New(account.Session()).ByID(t.Context(), "i-1", "i-2")
			if calls := account.Calls(); err == nil || errors.Is(err, ec2.ErrDisrupted) || len(calls) > 3 && !aws.Throttled(err) {
				t.Errorf("%s: got %v after %d calls", refusal.Code, err, len(calls))
			}
		})
	}
}

func TestAListingOutlastsACrowdsThrottlingButNotForEver(t *testing.T) {
	for lasts, succeeds := range map[time.Duration]bool{10 * time.Second: true, time.Minute: false} {
		synctest.Test(t, func(t *testing.T) {
			account, began := awstest.New(), time.Now()
			account.Intercept(func(string) *awstest.Error {
				if time.Since(began) > lasts {
					return nil
				}
				return &awstest.Error{Code: "RequestLimitExceeded", Status: 503}
			})
			_, err := ec2.New(account.Session()).Find(t.Context(), "private-dns-name", "a")
			if took := time.Since(began); (err == nil) != succeeds || took > min(lasts, aws.RetryFor)+2*time.Second {
				t.Errorf("throttled for %v: got %v after %v", lasts, err, took)
			}
		})
	}
}
