#!/bin/bash
# stock-tree.sh DIR SUITE ARCH PACKAGE... unpacks the core of a Debian release into DIR/root, and its
# cloud kernel into DIR/vmlinuz. It runs none of the system's programs, so ARCH may be any.
# The system finishes by running /install, which installs the packages from its own disk.
set -euo pipefail
out=$1 suite=$2 arch=$3 scripts=$PWD
shift 3
cd "$out"

core=('?essential' apt mawk mount)
# These stay in the repository, for the agent to install.
later=(conntrack iptables jq)

# This apt has the machine's archive, keys and proxy, and lists of its own.
archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Identifier: Packages' | grep -E '/debian(\.list)?/?$' | sed -n 1p)
mkdir -p apt/{lists/partial,archives/partial,none}
touch apt/status
echo "deb $archive $suite main" >apt/sources.list
apt=(-qq -o Dir::State="$out/apt" -o Dir::State::status="$out/apt/status" -o Dir::Cache="$out/apt"
  -o Dir::Etc::sourcelist="$out/apt/sources.list" -o Dir::Etc::sourceparts="$out/apt/none" -o Dir::Etc::preferencesparts="$out/apt/none"
  -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User=root -o Acquire::Retries=3)
fetch() { apt-get "${apt[@]}" install --yes --download-only --no-install-recommends "$@"; }
unpack() { dpkg-deb --fsys-tarfile "$1" | tar --extract --keep-directory-symlink --directory root; }
apt-get "${apt[@]}" update --error-on=any

mkdir -p root/srv/{core,debs}
fetch "${core[@]}"
for package in apt/archives/*.deb; do unpack "$package"; done
cp apt/archives/*.deb root/srv/core
fetch "${core[@]}" "$@" "${later[@]}"
mv apt/archives/*.deb root/srv/debs
(cd root/srv/debs && dpkg-scanpackages . >Packages 2>/dev/null)
echo 'deb [trusted=yes] file:/srv/debs ./' >root/etc/apt/sources.list

# The cloud kernel has NVMe and ext4 built in, so it needs no initramfs, nor its package's scripts.
kernel=$(apt-cache "${apt[@]}" depends "linux-image-cloud-$arch" | awk '$1 == "Depends:" && !found++ { print $2 }')
(cd apt && apt-get "${apt[@]}" download "$kernel")
unpack apt/linux-image-*.deb
depmod --basedir root "${kernel#linux-image-}"
cp root/boot/vmlinuz-* vmlinuz
rm -r apt

mkdir -p root/usr/local/sbin root/etc/systemd/system
"$scripts/serial-shell.sh" root
echo '/dev/nvme0n1 / ext4 defaults 0 0' >root/etc/fstab
echo localhost >root/etc/hostname
echo '127.0.0.1 localhost' >root/etc/hosts

cat >root/install <<END
#!/bin/bash
set -euo pipefail
export PATH=/usr/sbin:/usr/bin LC_ALL=C DEBIAN_FRONTEND=noninteractive
ln -s mawk /usr/bin/awk
quick=(--force-unsafe-io --path-exclude='/usr/share/'{doc,locale}'/*')
dpkg "\${quick[@]}" --force-depends --install /srv/core/base-passwd_*.deb
dpkg "\${quick[@]}" --force-depends --install /srv/core/*.deb
apt-get update
apt-get install --yes --no-install-recommends "\${quick[@]/#/--option=Dpkg::Options::=}" $*
systemctl enable systemd-networkd.service systemd-resolved.service
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
: >/etc/machine-id
rm -r /srv/core /var/lib/apt/lists/* /install
END
chmod +x root/install
