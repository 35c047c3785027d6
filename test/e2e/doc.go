// Package e2e holds scenarios that run on real lab clusters, as root.
//
// The tag e2e selects those that CI runs, and the tags e2e and full select all.
// They share one package because a checkout runs one lab at a time.
package e2e
