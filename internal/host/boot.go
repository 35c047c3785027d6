package host

import (
	"strings"
	"time"
)

// Uptime returns how long ago the machine booted.
func Uptime(v View) (uptime time.Duration, known bool) {
	data, _ := v.ReadFile("/proc/uptime") // after an error, data is empty and fails to parse below
	seconds, _, _ := strings.Cut(string(data), " ")
	uptime, err := time.ParseDuration(seconds + "s")
	return uptime, err == nil
}

// BootID returns a text that is new at each boot.
func BootID(v View) string {
	id, _ := v.ReadFile("/proc/sys/kernel/random/boot_id") // without /proc, every boot has the same empty ID
	return strings.TrimSpace(string(id))
}
