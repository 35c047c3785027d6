#!/bin/bash
# disk.sh DIR LAYERS CONTAINERD turns the lab's baked image into DIR/disk.img and DIR/vmlinuz.
# LAYERS are overlay directories, topmost first. Run it in a mount namespace of its own.
set -euo pipefail
out=$1 layers=$2 containerd=$3 scripts=$PWD

# Checkouts share the baked image, so another may be making the same disk.
exec 9>"$out.lock"
flock 9
if [ -d "$out" ]; then exit; fi

draft=$out.draft
rm -rf "$draft"
mkdir -p "$draft"/scratch/{upper,work,root}
cd "$draft/scratch"
mount -t overlay overlay -o "lowerdir=$layers,upperdir=upper,workdir=work,redirect_dir=on,index=off,metacopy=off" root
mkdir -p root/var/lib/containerd
mount --bind -o ro "$containerd" root/var/lib/containerd

# The cloud kernel has NVMe and ext4 built in, so it needs no initramfs, nor its package's scripts.
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2; exit }')
apt-get download -o APT::Sandbox::User=root "$kernel" udev mdadm e2fsprogs libext2fs2 xfsprogs libinih1 liburcu8
for package in *.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory root
done
chroot root depmod "${kernel#linux-image-}"
cp root/boot/vmlinuz-* ../vmlinuz

# These units are masked because lab nodes share the host's kernel. A virtual machine has its own.
rm root/etc/systemd/system/systemd-{udev*,sysctl.service,modules-load.service}
cat >root/etc/fstab <<'END'
/dev/nvme0n1 / ext4 defaults 0 0
/dev/disk/by-id/virtio-swap none swap x-systemd.makefs 0 0
END

"$scripts/serial-shell.sh" root

mke2fs -q -t ext4 -d root ../disk.img 8G
cd ..
umount --recursive scratch/root
rm -rf scratch
sync --file-system disk.img
mv "$draft" "$out"
