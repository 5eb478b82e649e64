// Package exit holds the exit statuses that scripts rely on, and the errors that choose them.
package exit

import (
	"errors"
	"fmt"
)

// A Status is an error whose cause has been printed already.
type Status int

func (s Status) Error() string { return fmt.Sprint("exit status ", int(s)) }

// The statuses of every program.
const (
	Done   = 0
	Failed = 1
	Usage  = 2
)

type usageError struct{ error }

// Usagef returns a mistake on the command line.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// For returns the status for a command's error, and whether the error has yet to be printed.
func For(err error) (status int, unprinted bool) {
	if printed, ok := errors.AsType[Status](err); ok || err == nil {
		return int(printed), false
	}
	if errors.As(err, new(usageError)) {
		return Usage, true
	}
	return Failed, true
}
