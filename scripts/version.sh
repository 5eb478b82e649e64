#!/usr/bin/env bash
# Prints the version that git gives, in a form that dpkg and rpm put in the right order:
# 1.2.0 at the tag v1.2.0, 1.2.0+3.gabc1234 three commits later, and 0.0.0+N.gabc1234 before any tag.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! commit=$(git rev-parse --short HEAD 2>/dev/null); then
	echo 0.0.0+unknown
	exit
fi
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null || true)
count=$(git rev-list --count "${tag:+$tag..}HEAD")
version=${tag:-v0.0.0}
version=${version#v}
version=${version//-/\~} # so 1.2.0-rc1 comes before 1.2.0
((count == 0)) || version+=+$count.g$commit
git diff --quiet HEAD || version+=+dirty
echo "$version"
