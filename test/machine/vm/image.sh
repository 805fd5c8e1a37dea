#!/bin/sh
# Builds a Debian guest like a cloud's, from this computer's package sources. Usage, as root: image.sh FOLDER
set -eu
out=$1
work=$(mktemp -d "$out.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
root=$work/root

packages=linux-image-cloud-amd64,tiny-initramfs,systemd-sysv,udev,dbus,libpam-systemd,cloud-init,openssh-server
packages=$packages,sudo,rsync,procps,iproute2,e2fsprogs,unattended-upgrades
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
# shellcheck disable=SC1091
mmdebstrap --variant=apt --include="$packages" --dpkgopt=force-unsafe-io \
  "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root" "$mirror"

echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"
printf '[Match]\nName=e*\n[Network]\nAddress=10.0.2.15/24\n' >"$root/etc/systemd/network/guest.network"
printf 'datasource_list: [NoCloud]\nnetwork: {config: disabled}\n' >"$root/etc/cloud/cloud.cfg.d/99-guest.cfg"
systemctl --root="$root" enable systemd-networkd.service
systemctl --root="$root" mask systemd-networkd-wait-online.service networking.service
rm -f "$root"/etc/ssh/ssh_host_* "$root/etc/hostname"
: >"$root/etc/resolv.conf"
# The harshest setting that an image can come with: a logout kills all that the login started.
echo KillUserProcesses=yes >>"$root/etc/systemd/logind.conf"

mkdir "$work/out"
cp "$root"/boot/vmlinuz-* "$work/out/kernel"
chroot "$root" mktirfs -o /initrd -m no -M no --include-modules=virtio_pci,virtio_blk,ext4 "$(ls "$root/lib/modules")"
mv "$root/initrd" "$work/out/initrd"
mke2fs -q -t ext4 -d "$root" "$work/out/disk" 2G
mv -T "$work/out" "$out"
