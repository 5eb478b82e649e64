// Package outage tells the site's faults from a user's mistakes. Work that
// fails in an outage can succeed later, with nothing changed by its user.
package outage

import (
	"errors"
	"slices"
	"syscall"
)

// errnos are those that no user can cure. EDQUOT is absent, since a quota is the user's to keep.
var errnos = []syscall.Errno{
	syscall.EIO, syscall.EREMOTEIO, syscall.ENXIO, syscall.ENODEV, syscall.EUCLEAN, // a drive or a file system has failed
	syscall.ESTALE, syscall.ENOTCONN, syscall.ETIMEDOUT, syscall.ESHUTDOWN, syscall.ECONNABORTED, // a server or a client is away
	syscall.EHOSTDOWN, syscall.EHOSTUNREACH, syscall.ENETDOWN, syscall.ENETUNREACH,
	syscall.EROFS, syscall.ENOSPC, // nobody can write
	syscall.ENOMEM, syscall.ENFILE, // this host has run out of memory or open files
}

type marked struct{ error }

func (m marked) Unwrap() error { return m.error }

// Wrap marks err as an outage, and keeps its text. Nil stays nil.
func Wrap(err error) error {
	if err == nil {
		return nil
	}
	return marked{err}
}

// Is reports whether err, or any error that it wraps or joins, is an outage.
func Is(err error) bool {
	return errors.As(err, &marked{}) || slices.ContainsFunc(errnos, func(errno syscall.Errno) bool { return errors.Is(err, errno) })
}
