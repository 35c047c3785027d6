#!/bin/sh
# Builds a deb and an rpm for each architecture, and their checksums. `make dist` runs it.
#
#   dist.sh VERSION DIRECTORY ARCH...
set -eu

version=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
shift 2
cd "$(dirname "$0")/.."

# A package's version starts with a number, and an untagged commit has only its hash.
case $version in
v[0-9]*) PACKAGE_VERSION=${version#v} ;;
*) PACKAGE_VERSION=0.0.0+g$(printf %s "$version" | tr -c 'A-Za-z0-9' .) ;;
esac
export PACKAGE_VERSION

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
build() {
	GOOS=linux GOARCH=$1 CGO_ENABLED=0 go build -tags grpcnotrace -ldflags "-s -w -X main.version=$version" -o "$stage/agent" ./agent
}

go -C packaging/tools build -o "$stage/nfpm" github.com/goreleaser/nfpm/v2/cmd/nfpm
cp -R packaging/nfpm.yaml packaging/nodeboot.service packaging/alerts.yaml packaging/scripts "$stage"
build "$(go env GOHOSTARCH)"
for shell in bash fish zsh; do
	"$stage/agent" completion $shell >"$stage/completion.$shell"
done

rm -f "$out"/nodeboot_*.deb "$out"/nodeboot_*.rpm
for arch; do
	build "$arch"
	for format in deb rpm; do
		(cd "$stage" && ARCH=$arch ./nfpm package --packager $format --target "$out/nodeboot_$arch.$format")
	done
done
cd "$out"
sha256sum nodeboot_*.deb nodeboot_*.rpm >SHA256SUMS
