package model

import "strings"

// An ArchiveFormat is a kind of file that a stage-out can pack a directory into.
type ArchiveFormat string

// The formats.
const (
	Tar     ArchiveFormat = "tar"
	TarGzip ArchiveFormat = "tar.gz"
	TarZstd ArchiveFormat = "tar.zst"
	Zip     ArchiveFormat = "zip"
)

// ArchiveEndings lists, for messages, those that give a format.
const ArchiveEndings = ".tar, .tar.gz, .tgz, .tar.zst, .tzst or .zip"

var archiveFormats = map[string]ArchiveFormat{
	".tar": Tar, ".tar.gz": TarGzip, ".tgz": TarGzip, ".tar.zst": TarZstd, ".tzst": TarZstd, ".zip": Zip,
}

// ArchiveFormatOf returns the format that a name's ending gives, in any case, or "".
func ArchiveFormatOf(name string) ArchiveFormat {
	for ending, format := range archiveFormats {
		if strings.HasSuffix(strings.ToLower(name), ending) {
			return format
		}
	}
	return ""
}
