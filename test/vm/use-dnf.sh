#!/bin/bash
# use-dnf.sh runs inside a system of stock-tree.sh, and gives it dnf in the place of apt. The programs
# that the agent installs move to a repository of rpms, under the names that Amazon Linux has for them.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin LC_ALL=C DEBIAN_FRONTEND=noninteractive
work=$(mktemp -d)

# build NAME PROVIDES packs what is in $work/NAME.
build() {
  mkdir -p "$work/$1"
  cat >"$work/spec" <<END
Name: $1
Version: 1
Release: 1
Summary: $1
License: Various
AutoReqProv: no
Provides: $2
%description
%install
cp -a $work/$1/. %{buildroot}
%files
$(find "$work/$1" ! -type d -printf '/%P\n')
END
  rpmbuild --quiet -bb --define "_topdir $work/top" --define '_rpmdir /srv/rpms' --define '__os_install_post %{nil}' \
    --define '_build_id_links none' --define 'debug_package %{nil}' "$work/spec"
}

# repack DEB NAME leaves the deb's libraries installed, and makes an rpm of its programs.
repack() {
  apt-get install --yes --no-install-recommends "$1"
  dpkg --purge "$1"
  dpkg-deb --extract /srv/debs/"$1"_*.deb "$work/$2"
  rm -r "${work:?}/$2/usr/share"
  if [ "$1" = iptables ]; then ln -s xtables-nft-multi "$work/$2/usr/sbin/iptables"; fi
  build "$2" "$1"
}

apt-get update
# rpm must be told of what dpkg has installed.
build system-release 'system-release(releasever) = 13, systemd, /bin/sh'
rpm --install /srv/rpms/*/system-release-*.rpm
repack conntrack conntrack-tools
repack iptables iptables-nft

mkdir -p /etc/yum.repos.d
printf '[local]\nname=local\nbaseurl=file:///srv/rpms\ngpgcheck=0\nmetadata_expire=never\n' >/etc/yum.repos.d/local.repo
createrepo_c /srv/rpms
dnf makecache
# dnf's cache doesn't know this one, as on an image that is older than a package.
repack jq jq
createrepo_c /srv/rpms

dpkg --purge --force-depends --force-remove-protected --force-remove-essential apt
rm -r "$work" /srv/debs
