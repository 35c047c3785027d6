// Package shipping tests what users download and apply: the files of a release, and the Terraform module
// and the Packer template. Its tests need the tags e2e and full.
package shipping
