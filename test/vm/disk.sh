#!/bin/bash
# disk.sh DIR LAYERS CONTAINERD turns the lab's baked image into disk.img, vmlinuz and initrd in DIR.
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

# Only a root disk on virtio needs this.
apt-get download -o APT::Sandbox::User=root busybox-static
mkdir -p initrd/{dev,root}
dpkg-deb --extract busybox-static_*.deb busybox
cp "$(find busybox -type f -name busybox -executable -print -quit)" initrd
{
  echo '#!/busybox sh'
  chroot root modprobe --set-version "${kernel#linux-image-}" --show-depends --all virtio_pci virtio_blk virtio_net virtio_rng |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    cp "root$module" initrd
    echo "/busybox insmod /${module##*/}"
  done
  echo '/busybox mount -t devtmpfs dev /dev; /busybox mount -t ext4 /dev/vda /root; exec /busybox switch_root /root /bin/sh "$@"'
} >initrd/init
chmod +x initrd/init
(cd initrd && find . | ./busybox cpio -o -H newc) >../initrd

# These units are masked because lab nodes share the host's kernel. A virtual machine has its own.
rm root/etc/systemd/system/systemd-{udev*,sysctl.service,modules-load.service}
echo '/dev/disk/by-id/virtio-swap none swap x-systemd.makefs 0 0' >root/etc/fstab

# Each process costs an emulated CPU a good part of a second, so the boot starts no more than a node needs.
mkdir -p root/etc/systemd/system-generators root/etc/systemd/system/systemd-udev-trigger.service.d
for generator in root/usr/lib/systemd/system-generators/*; do
  case ${generator##*/} in
  systemd-fstab-generator | systemd-debug-generator) ;;
  *) ln -sf /dev/null "root/etc/systemd/system-generators/${generator##*/}" ;;
  esac
done
for unit in cloud-{init-local,init,config,final}.service modprobe@.service kmod-static-nodes.service dev-{hugepages,mqueue}.mount \
  sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount systemd-{sysusers,update-utmp,update-utmp-runlevel}.service \
  systemd-{remount-fs,random-seed,user-sessions,tmpfiles-setup-dev,pstore,network-generator,networkd-wait-online}.service; do
  ln -sf /dev/null "root/etc/systemd/system/$unit"
done
cat >root/etc/systemd/system/systemd-udev-trigger.service.d/few.conf <<'END'
[Service]
ExecStart=
ExecStart=udevadm trigger --action=add --subsystem-match=pci --subsystem-match=virtio --subsystem-match=block --subsystem-match=net
END

"$scripts/serial-shell.sh" root

mke2fs -q -t ext4 -d root ../disk.img 8G
cd ..
umount --recursive scratch/root
rm -rf scratch
sync --file-system disk.img
mv "$draft" "$out"
