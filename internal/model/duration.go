package model

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// MaxDuration is far above any lifetime or limit, and low enough that sums cannot overflow.
const MaxDuration = 36500 * day

var durationPattern = regexp.MustCompile(`^(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)d)?((?:[0-9]{1,9}(?:\.[0-9]{1,9})?(?:h|ms|m|s)){0,4})$`)

// ParseDuration reads a length of time such as 90s, 12h, 7d or 1d12h, in any
// letter case. A day is 24 hours. The result is never negative.
func ParseDuration(text string) (time.Duration, error) {
	parts := durationPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil || parts[0] == "" {
		return 0, fmt.Errorf("%.40q is not a duration; write a number and d, h, m or s, such as 7d or 1h30m", text)
	}
	// The pattern admits only decimals, so overflow is the one error left.
	days, _ := strconv.ParseFloat("0"+parts[1], 64)
	rest, err := time.ParseDuration("0s" + parts[2])
	if err != nil || days*float64(day)+float64(rest) > float64(MaxDuration) {
		return 0, fmt.Errorf("%.40q is above the limit of %dd; write less", text, MaxDuration/day)
	}
	return time.Duration(days*float64(day)) + rest, nil
}
