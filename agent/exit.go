package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// exitCode is an error that sets the exit code, and prints no message.
type exitCode int

const (
	exitFailed exitCode = 1
	exitUsage  exitCode = 2
	exitNotYet exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

type misuse struct{ error }

// usageError reports flags or arguments that make no sense.
func usageError(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

// execute runs the command line, prints its error, and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// An error before the command starts comes from cobra's parsing, so it is a usage error.
	started := false
	root.PersistentPreRunE = func(c *cobra.Command, _ []string) error {
		err := errors.Join(c.ValidateRequiredFlags(), c.ValidateFlagGroups())
		started = err == nil
		return err
	}
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	root.PrintErrln(printable(err.Error()))
	if _, ok := errors.AsType[misuse](err); ok || !started {
		root.PrintErrf("  see: %s --help\n", command.CommandPath())
		return int(exitUsage)
	}
	if remedy := fault.Remedy(err); remedy != "" {
		root.PrintErrln("  " + printable(remedy))
	}
	return int(exitFailed)
}
