// Package compat tests nodeboot's two promises to its users: programs written against a release's
// docs keep working, and everything that a release stored still opens.
//
// The tests need neither root nor a lab. TestUpgradeFromRelease in test/e2e tries the same on a
// running cluster.
package compat
