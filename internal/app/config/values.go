package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"

	"dataaccelerator/internal/model"
)

func parseName(text string) (string, error) {
	if !model.NamePattern.MatchString(text) {
		return "", fmt.Errorf("%q is no name; use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit", text)
	}
	return text, nil
}

func parsePath(text string) (string, error) {
	if !filepath.IsAbs(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("%q is not an absolute path; start it with /, and use no control characters", text)
	}
	return filepath.Clean(text), nil
}

func parseGlob(text string) (string, error) {
	if _, err := filepath.Match(text, text); err != nil {
		return "", fmt.Errorf("%q is no pattern; use *, ? and [0-9] as in a shell", text)
	}
	return parsePath(text)
}

func parseIP(text string) (string, error) {
	ip, err := netip.ParseAddr(text)
	if err != nil || ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast() {
		return "", fmt.Errorf("%q is not a host's IP address; give one such as 10.0.0.11, without a port or a mask", text)
	}
	return ip.Unmap().String(), nil
}

func parseListen(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("%q is no address to listen on; write :7421, or 10.0.0.1:7421", text)
	}
	return text, nil
}

func parseHostPort(text string) (string, error) {
	u, err := url.Parse("//" + text)
	if err == nil && u.Host == text && u.Hostname() != "" {
		if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil && port > 0 {
			return text, nil
		}
	}
	return "", fmt.Errorf("%q is not a host and a port; write ctl:7421, or 10.0.0.1:7421", text)
}

func parseEndpoint(text string) (string, error) {
	address, secure := strings.CutPrefix(strings.TrimSuffix(text, "/"), "https://")
	if _, err := parseHostPort(address); err != nil || !secure {
		return "", fmt.Errorf("write %q as https://HOST:PORT; the records hold secrets, so etcd must use TLS", text)
	}
	return "https://" + address, nil
}

func parsePorts(text string) (first, last int, err error) {
	const lowest, highest, fewest = 1024, 65535, 16
	from, to, _ := strings.Cut(text, "-")
	first, firstErr := strconv.Atoi(strings.TrimSpace(from))
	last, lastErr := strconv.Atoi(strings.TrimSpace(to))
	inRange := lowest <= first && first <= last && last <= highest
	if errors.Join(firstErr, lastErr) != nil || !inRange || last-first+1 < fewest {
		return 0, 0, fmt.Errorf("%q will not do; give a range of %d or more ports between %d and %d, such as 61000-65535",
			text, fewest, lowest, highest)
	}
	return first, last, nil
}

func parseSize(text string) (model.Size, error) {
	size, err := model.ParseSize(text)
	if err == nil && size < model.MiB {
		err = fmt.Errorf("%q is below 1MiB; write a number and a unit, such as 16GiB", text)
	}
	return size, err
}

func parseDuration(text string) (time.Duration, error) {
	d, err := model.ParseDuration(text)
	if err == nil && d == 0 {
		err = fmt.Errorf("%q is no time at all; give one such as 90s, 10m or 4d", text)
	}
	return d, err
}

func parseCertificateLifetime(text string) (time.Duration, error) {
	const shortest = 10 * time.Second
	d, err := parseDuration(text)
	if err == nil && d < shortest {
		err = fmt.Errorf("%q leaves hosts no time to renew; give %s or more", text, shortest)
	}
	return d, err
}

func parseDrive(text string) (string, error) {
	host, path, named := strings.Cut(text, ":")
	if !model.NamePattern.MatchString(host) || named && !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is no drive; give its id from dacctl drives, or HOST:PATH", text)
	}
	return text, nil
}
