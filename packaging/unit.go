// Package packaging gives the program the files that its packages install beside it.
package packaging

import _ "embed"

// Unit is nodeboot.service.
//
//go:embed nodeboot.service
var Unit []byte
