#!/usr/bin/env bash
# Usage: package.sh PROGRAMS ARCH DIR
# Writes a deb, an rpm and a tar of the built programs into DIR. NFPM names that program,
# and FORMATS the first two; leave it empty for the tar alone.
set -euo pipefail
mkdir -p "$3"
programs=$(realpath "$1") out=$(realpath "$3")
cd "$(dirname "$0")/.."
ARCH=$2 VERSION=$(scripts/version.sh) ROOT=$(mktemp -d)
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct 2>/dev/null || date +%s)
export ARCH VERSION ROOT SOURCE_DATE_EPOCH
trap 'rm -rf "$ROOT"' EXIT

for format in ${FORMATS-deb rpm}; do
	scripts/install.sh "$programs" /usr "$ROOT"
	[[ $format != deb ]] || mv "$ROOT"/usr/share/zsh/{site-functions,vendor-completions}
	"${NFPM:-nfpm}" package --config packaging/nfpm.yaml --packager "$format" --target "$out"
	rm -r "${ROOT:?}/usr"
done

name=data-accelerator-$VERSION-linux-$ARCH
scripts/install.sh "$programs" /usr/local "$ROOT"
mv "$ROOT/usr/local" "$ROOT/$name"
tar -C "$ROOT" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -czf "$out/$name.tar.gz" "$name"
echo "created archive: $out/$name.tar.gz"
