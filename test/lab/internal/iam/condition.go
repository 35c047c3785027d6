package iam

import (
	"slices"
	"strconv"
	"strings"
)

// operator is a condition operator such as ForAllValues:StringNotLike.
type operator struct {
	all, ifExists, negated, wildcards, null bool
}

func parseOperator(name string) (operator, bool) {
	var op operator
	name, op.all = strings.CutPrefix(name, "ForAllValues:")
	name = strings.TrimPrefix(name, "ForAnyValue:")
	name, op.ifExists = strings.CutSuffix(name, "IfExists")
	op.negated = strings.Contains(name, "Not")
	switch strings.Replace(name, "Not", "", 1) {
	case "StringEquals", "Bool":
	case "StringLike", "ArnLike", "ArnEquals":
		op.wildcards = true
	case "Null":
		op.null = true
	default:
		return op, false
	}
	return op, true
}

func (op operator) holds(r Request, actual, wanted []string) bool {
	if op.null {
		return slices.Contains(wanted, strconv.FormatBool(len(actual) == 0))
	}
	if len(actual) == 0 {
		return op.all || op.ifExists || op.negated
	}
	fits := func(value string) bool {
		return op.negated != slices.ContainsFunc(wanted, func(want string) bool {
			want = r.expand(want)
			return want == value || op.wildcards && Match(want, value)
		})
	}
	if op.all {
		return !slices.ContainsFunc(actual, func(value string) bool { return !fits(value) })
	}
	return slices.ContainsFunc(actual, fits)
}
