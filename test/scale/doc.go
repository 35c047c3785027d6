// Package scale runs a real control plane with thousands of simulated workers, and measures what they cost
// its steward. `make scale` runs it, and docs/performance.md has the method and the results.
package scale
