//go:build full

package rollout_test

const schedules = 10_000
