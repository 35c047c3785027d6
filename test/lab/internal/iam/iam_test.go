package iam

import "testing"

func TestPolicyDecisions(t *testing.T) {
	policy, err := Parse([]byte(`{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Action": "ssm:Get*", "Resource": "parameter/*"},
		{"Effect": "Deny", "Action": ["ssm:GetParameters"], "NotResource": ["parameter/public/*"]},
		{"Effect": "Allow", "Action": "ssm:PutParameter", "Resource": "*", "Condition": {"StringNotEquals": {"ssm:Overwrite": "true"}}},
		{"Effect": "Allow", "Action": "ec2:CreateTags", "Resource": "*", "Condition": {
			"ForAllValues:StringEquals": {"aws:TagKeys": ["status"]},
			"StringEquals": {"aws:ARN": "${ec2:SourceInstanceARN}"}}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	tagging := func(target string, keys ...string) map[string][]string {
		return map[string][]string{"aws:arn": {target}, "ec2:sourceinstancearn": {"self"}, "aws:tagkeys": keys}
	}
	for name, c := range map[string]struct {
		request Request
		want    bool
	}{
		"a wildcard allows":         {Request{"ssm:GetParameters", "parameter/public/a", nil}, true},
		"a deny beats an allow":     {Request{"ssm:GetParameters", "parameter/private/a", nil}, false},
		"nothing allows by default": {Request{"s3:GetObject", "parameter/public/a", nil}, false},
		"a create":                  {Request{"ssm:PutParameter", "a", nil}, true},
		"an overwrite":              {Request{"ssm:PutParameter", "a", map[string][]string{"ssm:overwrite": {"true"}}}, false},
		"its own tag":               {Request{"ec2:CreateTags", "self", tagging("self", "status")}, true},
		"one more tag":              {Request{"ec2:CreateTags", "self", tagging("self", "status", "Name")}, false},
		"another instance's tag":    {Request{"ec2:CreateTags", "other", tagging("other", "status")}, false},
	} {
		if got := policy.Allows(c.request); got != c.want {
			t.Errorf("%s: allowed = %t", name, got)
		}
	}
}

func TestUnknownLanguageIsRefused(t *testing.T) {
	for _, statement := range []string{
		`{"Effect": "Allow", "NotAction": "s3:*"}`,
		`{"Effect": "Permit"}`,
		`{"Effect": "Allow", "Condition": {"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}}}`,
	} {
		if _, err := Parse([]byte(`{"Statement": [` + statement + `]}`)); err == nil {
			t.Errorf("%s was accepted", statement)
		}
	}
}
