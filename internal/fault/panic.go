package fault

import (
	"fmt"
	"runtime/debug"
)

// Panic is a panic that was turned into an error.
type Panic struct {
	Value string
	Stack string
}

func (p *Panic) Error() string { return "the agent has a bug: panic: " + p.Value }

// Recovered wraps f so that a panic in it becomes a failure. The engine does this for checks and
// applies; a step that starts goroutines of its own must do it for them.
func Recovered(f func() error) func() error {
	return func() (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = Fail("%w", &Panic{Value: fmt.Sprint(value), Stack: string(debug.Stack())}).
					Hint("other steps go on; please report it, with the output of: sudo agent logs")
			}
		}()
		return f()
	}
}
