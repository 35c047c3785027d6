//go:build !full

package rollout_test

const schedules = 200
