#!/bin/bash
# laptop.sh DIR CHECKOUT CACHE ROOTFS VIRTIOFSD serves, at DIR/socket, what a guest needs to run the lab: the
# checkout, the cache and the host's programs that ROOTFS lacks. Run it in a mount namespace of its own.
set -euo pipefail
checkout=$2 cache=$3 rootfs=$4 virtiofsd=$5
cd "$1"

mkdir -p packages/partial share/{checkout,cache,tools/usr/{bin,sbin,lib}}
ln -s usr/{bin,sbin,lib} share/tools
apt-get install --quiet --yes --download-only --no-install-recommends -o APT::Sandbox::User=root -o Debug::NoLocking=true \
  -o Dir::State::status="$rootfs/var/lib/dpkg/status" -o Dir::Cache::archives="$PWD/packages" -o Dir::Cache::pkgcache= \
  make git haproxy mmdebstrap gcc pkgconf libc6-dev libseccomp-dev >/dev/null
for package in packages/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory share/tools
done
mount --bind -o ro "$checkout" share/checkout
mount --bind -o ro "$cache" share/cache
exec "$virtiofsd" --socket-path=socket -o source="$PWD/share" -o cache=always -o xattr -o log_level=warn
