#!/bin/sh
# First boot: lets the service in, and installs a host key that it replaces at its first login.
# The service sets user, service_key, host_key, host_public_key, backstop_script and backstop_arguments on the next line.
# VALUES
# shellcheck disable=SC2154
set -eu
umask 077

# Some clouds run this on every boot, when neither the one-time key nor the first backstop may come back.
[ ! -e /etc/ssh/merv-booted ] || exit 0

if [ -n "$backstop_script" ]; then
  # The service reads the backstop back at its first login, so a failure here is noticed.
  # shellcheck disable=SC2086
  sh -c "$backstop_script" backstop $backstop_arguments || echo 'merv: could not set the backstop' >&2
fi

if ! id "$user" >/dev/null 2>&1; then
  useradd --create-home --shell /bin/bash --password '*' "$user"
  mkdir -p /etc/sudoers.d
  printf '%s ALL=(ALL) NOPASSWD:ALL\n' "$user" >/etc/sudoers.d/merv
fi
home=$(getent passwd "$user" | cut -d: -f6)
mkdir -p "$home/.ssh" /etc/ssh
printf '\n%s\n' "$service_key" >>"$home/.ssh/authorized_keys"
[ "$(id -u)" != 0 ] || chown -R "$user:" "$home/.ssh"

printf '%s' "$host_key" >/etc/ssh/ssh_host_ed25519_key
printf '%s\n' "$host_public_key" >/etc/ssh/ssh_host_ed25519_key.pub
: >/etc/ssh/merv-booted
systemctl --no-block try-restart ssh.service 2>/dev/null || systemctl --no-block try-restart sshd.service 2>/dev/null ||
  { [ -s /run/sshd.pid ] && kill -HUP "$(cat /run/sshd.pid)"; } || true
