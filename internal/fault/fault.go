// Package fault tells "not yet" from "never", and carries the remedy beside the cause.
//
// An error that is not a fault counts as waiting: most such errors pass by themselves, and
// retrying one that doesn't costs little.
package fault

import (
	"errors"
	"fmt"
)

// Error is a cause, whether it can pass by itself, and what a person can do about it.
type Error struct {
	cause   error
	failed  bool
	crashed bool
	hint    string
}

// Wait reports something that is expected to pass by itself. The message names what is awaited.
// The format is that of fmt.Errorf, so %w wraps.
func Wait(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf(format, args...)}
}

// Fail reports something that stays wrong until a person acts. Say how with Hint.
func Fail(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf(format, args...), failed: true}
}

// Crash is Wait for a program that has exited, and is being started again.
func Crash(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf(format, args...), crashed: true}
}

// Hint returns a copy of e with a remedy: what to change, or the next command to type.
func (e *Error) Hint(format string, args ...any) *Error {
	hinted := *e
	hinted.hint = fmt.Sprintf(format, args...)
	return &hinted
}

// Error returns the cause alone, so that wrapping never buries the remedy in mid-sentence.
func (e *Error) Error() string { return e.cause.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.cause }

// Failed reports whether err needs a person. The outermost fault decides.
func Failed(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.failed
}

// Crashed reports whether the outermost fault in err is a Crash.
func Crashed(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.crashed
}

// Remedy returns the outermost hint in err, or "".
func Remedy(err error) string {
	e, ok := errors.AsType[*Error](err)
	switch {
	case !ok:
		return ""
	case e.hint != "":
		return e.hint
	default:
		return Remedy(e.cause)
	}
}
