package model

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// A Size is a number of bytes.
type Size int64

// Binary units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

// MaxSize is far above any pool, and low enough that sums cannot overflow.
const MaxSize = 1024 * PiB

const unitLetters = "KMGTP"

var sizePattern = regexp.MustCompile(`^([0-9]{1,20}(?:\.[0-9]{1,12})?) ?(?:([KMGTP])(IB|B)?|B)?$`)

// ParseSize reads a size such as 10GiB, 250GB or 1.5T, in any letter case.
// K and KiB are powers of 1024, KB of 1000. Slurm reads fewer spellings than this.
func ParseSize(text string) (Size, error) {
	parts := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a size; write a number and a unit, such as 100GiB", text)
	}
	base := int64(1024)
	if parts[3] == "B" {
		base = 1000
	}
	value, _ := new(big.Rat).SetString(parts[1]) // the pattern admits only decimals
	if parts[2] != "" {
		for range strings.Index(unitLetters, parts[2]) + 1 {
			value.Mul(value, big.NewRat(base, 1))
		}
	}
	if value.Cmp(big.NewRat(int64(MaxSize), 1)) > 0 {
		return 0, fmt.Errorf("%q is above the limit of %s; ask for less", text, MaxSize)
	}
	return Size(new(big.Int).Quo(value.Num(), value.Denom()).Int64()), nil
}

// RoundUp returns the smallest multiple of grain that holds s.
func (s Size) RoundUp(grain Size) Size { return (s + grain - 1) / grain * grain }

// Exact spells s without loss, in a form that Slurm reads too.
func (s Size) Exact() string {
	for power := len(unitLetters); power > 0 && s != 0; power-- {
		if unit := Size(1) << (10 * power); s%unit == 0 {
			return fmt.Sprintf("%d%ciB", s/unit, unitLetters[power-1])
		}
	}
	return fmt.Sprint(int64(s))
}

// String spells s for people, to one decimal place.
func (s Size) String() string {
	for power := len(unitLetters); power > 0; power-- {
		if unit := Size(1) << (10 * power); s >= unit {
			number := strings.TrimSuffix(fmt.Sprintf("%.1f", float64(s)/float64(unit)), ".0")
			return fmt.Sprintf("%s%ciB", number, unitLetters[power-1])
		}
	}
	return fmt.Sprintf("%dB", int64(s))
}

var rateInBits = regexp.MustCompile(`([KMGT])b(?:/s|ps)\s*$`)

// ParseRate reads bytes a second, as in 10GB/s, 10GB, 100Gbit or 100Gb/s.
func ParseRate(text string) (Size, error) {
	if rateInBits.MatchString(text) {
		text = rateInBits.ReplaceAllString(text, "${1}bit")
	}
	if number, inBits := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/s"), "bit"); inBits {
		if bits, err := ParseSize(number + "b"); err == nil && bits >= 8*KiB {
			return bits / 8, nil
		}
	}
	rate, err := ParseSize(strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(text), "/s"), "/S"))
	if err != nil || rate < KiB {
		return 0, fmt.Errorf("%q is no rate; give bytes a second from 1KiB/s up, such as 500MB/s or 20GiB/s", text)
	}
	return rate, nil
}
