#!/bin/sh
# Builds what users download. `make dist` runs it.
#
#   [SYSTEMS='linux darwin'] dist.sh VERSION DIRECTORY ARCH...
#
# One commit, version and release of Go give the same bytes, wherever and whenever they are built.
set -eu

version=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
shift 2
cd "$(dirname "$0")/.."

# The builder's own settings must not reach the programs.
export CGO_ENABLED=0 GOFLAGS='-buildvcs=false -trimpath' GOWORK=off GOAMD64=v1 GOARM64=v8.0 LC_ALL=C
unset GOOS GOARCH GOEXPERIMENT
umask 022

# nfpm gives every file this time.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH
PACKAGE_VERSION=$(packaging/version.sh "$version")
export PACKAGE_VERSION

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT TERM
mkdir "$stage/built" "$stage/doc" "$stage/release"

# build SYSTEM ARCH sets program to the agent for that platform.
build() {
	program=$stage/built/agent_$1_$2
	if [ ! -e "$program" ]; then
		echo "building for $1/$2" >&2
		GOOS=$1 GOARCH=$2 go build -tags grpcnotrace -ldflags "-s -w -X main.version=$version" -o "$program" ./agent
	fi
}

go -C packaging/tools build -o "$stage/" github.com/goreleaser/nfpm/v2/cmd/nfpm ./sbom
cp -R packaging/nfpm.yaml packaging/nodeboot.service packaging/alerts.yaml packaging/scripts "$stage"
cp -R README.md CHANGELOG.md docs "$stage/doc"

build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)"
"$program" schema >"$stage/release/nodeboot.schema.json"
for shell in bash fish zsh; do
	"$program" completion $shell >"$stage/completion.$shell"
done

for system in ${SYSTEMS:-linux}; do
	for arch; do
		build "$system" "$arch"
		ln "$program" "$stage/release/"
		GOOS=$system GOARCH=$arch "$stage/sbom" "$program" "$version" >"$stage/release/agent_${system}_$arch.cdx.json"
		if [ "$system" = linux ]; then
			ln -f "$program" "$stage/agent"
			for format in deb rpm; do
				(cd "$stage" && ARCH=$arch ./nfpm package --packager $format --target "release/nodeboot_$arch.$format" >/dev/null)
			done
		fi
	done
done

cd "$stage/release"
# macOS has only shasum.
sums=$(if command -v sha256sum >/dev/null; then sha256sum -- *; else shasum -a 256 -- *; fi)
echo "$sums" | tee SHA256SUMS

# The last build's files go only now, so that a build which fails leaves them all.
rm -f "$out"/nodeboot_*.deb "$out"/nodeboot_*.rpm "$out"/agent_linux_* "$out"/agent_darwin_*
mv -- * "$out"
