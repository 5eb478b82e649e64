package mover

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"
)

// Fold returns the same text for two names that some file system may take for
// one: by case, by Unicode normalisation, or by dropping final dots and spaces.
func Fold(name string) string {
	name = strings.TrimRight(name, ". ")
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		name = strings.ReplaceAll(strings.ToLower(strings.ToUpper(norm.NFKD.String(name))), "ß", "ss")
	}
	return strings.ToLower(name)
}

// Confuses reports whether a directory, or one made there, would take two names
// for one. It tries them in a temporary directory. If it cannot make that, nothing can be copied there either.
func Confuses(dir, a, b string) bool {
	return confuses(dir, temporaryPrefix+rand.Text()[:tokenLength]+"-"+hashedName(a), a, b)
}

func confuses(dir, trial, a, b string) bool {
	for _, err := stat(dir); errors.Is(err, unix.ENOENT); _, err = stat(dir) {
		dir = filepath.Dir(dir)
	}
	trial = join(dir, trial)
	if mkdir(trial, 0o777) != nil {
		return false
	}
	defer os.RemoveAll(trial)
	return mkdir(join(trial, a), 0o777) == nil && errors.Is(mkdir(join(trial, b), 0o777), unix.EEXIST)
}

// A nameFilter holds back those names of one source directory that the destination might take for an earlier one.
type nameFilter struct {
	seen map[uint32]struct{}
	// alike holds the names that may be taken for an earlier one, by the hash of both.
	alike map[uint32][]string
}

const temporaryNamesAreKept = "names that start with " + temporaryPrefix + " are kept for unfinished copies"

var ownTemporary = regexp.MustCompile(`^` + regexp.QuoteMeta(temporaryPrefix) + `([A-Z2-7]{12}|lock)-[0-9a-f]{24}$`)

func foldedHash(name string) uint32 { return uint32(xxh3.HashString(Fold(name))) }

// filterNames returns the names that can be copied at once. Temporary ones are another copy's unfinished work.
func (c *copier) filterNames(d *directory, s *nameFilter, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		if IsTemporary(name) {
			if !d.tree.inbound && !ownTemporary.MatchString(name) {
				c.tally.skip(join(d.source, name), temporaryNamesAreKept)
			}
			return true
		}
		if c.Scratch {
			return false // buffers tell all names apart
		}
		hash := foldedHash(name)
		if _, taken := s.seen[hash]; taken {
			s.alike[hash] = append(s.alike[hash], name)
			return true
		}
		s.seen[hash] = struct{}{}
		return false
	})
}

// distinctNames returns those of the names held back that the destination tells apart, and fails the others.
func (c *copier) distinctNames(d *directory, s *nameFilter) (names []string, err error) {
	if len(s.alike) == 0 {
		return nil, nil
	}
	passed := map[uint32][]string{}
	err = list(d.source, unix.O_NOFOLLOW, func(names []string) bool {
		for _, name := range names {
			if hash := foldedHash(name); s.alike[hash] != nil && !slices.Contains(s.alike[hash], name) {
				passed[hash] = append(passed[hash], name)
			}
		}
		c.tally.step()
		return !c.stopped()
	})
	for hash, alike := range s.alike {
		for _, name := range alike {
			i := slices.IndexFunc(passed[hash], func(other string) bool {
				c.tally.step()
				return !c.stopped() && Fold(other) == Fold(name) && confuses(d.path, c.temporaryName(d, name+"/trial"), other, name)
			})
			if i >= 0 {
				c.fail(join(d.source, name), fmt.Errorf("%q takes it and %q for one name; rename one of them", d.final, passed[hash][i]))
			} else {
				names = append(names, name)
				passed[hash] = append(passed[hash], name)
			}
		}
	}
	return names, err
}
