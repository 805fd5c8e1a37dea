#!/bin/sh
# A local machine's first process. Standard input is the first-boot script. Descriptor 4 is the lock on the machine's
# folder, and 5 is the record of this boot that the service reads.
set -eu
umask 022

# Our hold on the lock ends only once the record names this machine, so whoever takes it next can find and kill us.
read -r stat </proc/1/stat
echo "started $stat" >&5
exec 4>&-

if [ ! -e /var/lib/first-boot-done ]; then
  (umask 077 && cat >/run/first-boot)
  # The sender may have died halfway, and half a script must not run.
  [ "$(tail -n 1 /run/first-boot)" = '# end of first boot' ]
  mkdir -p "$HOME/.ssh"
  chmod 700 "$HOME/.ssh"
  (umask 077 && printf %s "$AUTHORIZED_KEYS" >"$HOME/.ssh/authorized_keys")
  # As on a cloud, a machine whose script failed still boots.
  sh /run/first-boot </dev/null 5>&- || echo "The first-boot script exited with $?." >&2
  rm /run/first-boot
  : >/var/lib/first-boot-done
fi
exec </dev/null

for type in ed25519 ecdsa; do
  key=/etc/ssh/ssh_host_${type}_key
  [ -s "$key" ] || { rm -f "$key" && ssh-keygen -q -t "$type" -N '' -C '' -f "$key"; }
done

# sshd comes back when it is killed, as under systemd. With `&`, every job would inherit an ignored SIGINT.
# shellcheck disable=SC2016
setsid -f sh -c '
  while "$0" -D -e -f /etc/sshd_config; [ -e /run/booted ]; do sleep 0.1; done
  : >/run/boot-failed' "$SSHD" 5>&-

until [ -s /run/sshd.pid ]; do
  [ ! -e /run/boot-failed ] || exit 1
  sleep 0.004
done
: >/run/booted
