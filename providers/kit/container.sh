#!/bin/sh
# The main process of a machine that is a container. It runs the boot script, and then sshd.
# Arguments: the boot script, and at a cloud that has one, the command with which a container deletes itself.
# Clouds run it again when they restart a container, so each step is safe to repeat.
boot_script=$1
delete_command=${2-}
image_path=$PATH
PATH=$PATH:/usr/sbin:/sbin

has() { command -v "$1" >/dev/null; }

has_programs() {
  has sshd && has rsync && has bash && { [ -z "$delete_command" ] || has curl; }
}

install_programs() {
  if has apt-get; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends openssh-server rsync procps curl \
      ca-certificates
  elif has apk; then
    apk add openssh rsync bash curl coreutils findutils grep procps tar util-linux
  else
    "$(command -v dnf || echo yum)" install -y openssh-server rsync findutils gzip procps-ng tar util-linux
  fi
}

# A login does not get the image's variables by itself, and its Python and the GPU's libraries are found through them.
# Whatever looks like a credential is left out, since clouds add their own and the account's. KEY and TOKEN must end
# a word, as in APIKEY or authTokenValue and not in TOKENIZERS. TIKTOKEN is a library.
list_image_variables() {
  PATH=$image_path awk 'BEGIN {
    left_out = "^(MERV_.*|HOME|PWD|OLDPWD|SHLVL|TERM|_)$"
    secret = "(KEY|TOKEN)S?([^A-Z]|$|ID|FILE)|SECRET|PASSWORD"
    for (name in ENVIRON) {
      fits_line = name ~ /^[A-Za-z_][A-Za-z0-9_]*$/ && ENVIRON[name] !~ /\n/
      words = name
      gsub(/[A-Z][a-z]/, "_&", words)
      gsub(/TIKTOKEN/, "", words)
      if (fits_line && toupper(name) !~ left_out && toupper(words) !~ secret) print name "=" ENVIRON[name]
    }
  }'
}

# The backstop has a shell of its own that reads standard input. A subshell would have this whole script as its command
# line, and a job's `pkill -f` of any word in it would end the backstop.
# The file is DEADLINE_FILE of contract/backstop.ts. Until the boot script has made it, the order's own time holds.
# Only the container's end proves the deletion, so it is asked for again. Without curl, the container can only stop.
start_backstop() {
  MERV_DELETE=$delete_command MERV_MAIN=$$ sh <<'END' &
trap '' HUP INT TERM
read_deadline() { tail -n 1 /var/lib/merv/deadline || [ -e /etc/ssh/merv-booted ] || echo "$MERV_BACKSTOP_AT"; }
until [ "$(date +%s)" -ge "$(read_deadline)" ]; do sleep 2; done 2>/dev/null
while :; do
  if command -v curl >/dev/null; then sh -c "$MERV_DELETE" </dev/null; else kill -USR1 "$MERV_MAIN"; fi
  sleep 30
done
END
}

# A container's first process gets only the signals that it traps.
trap 'exit 1' USR1
if [ -n "$delete_command" ]; then start_backstop; fi
# A package mirror can be down for a while. The service, or else the backstop, ends a machine that stays without sshd.
until has_programs; do install_programs </dev/null || sleep 10; done
trap - USR1
sh -c "$boot_script" || exit

list_image_variables >"$(getent passwd root | cut -d: -f6)/.ssh/environment"
# Debian's profile resets PATH in a login shell.
mkdir -p /etc/profile.d /run/sshd
printf "export PATH='%s'\n" "$image_path" >/etc/profile.d/image.sh
# sshd turns away a locked account, even with a key.
sed -i 's/^root:!/root:*/' /etc/shadow 2>/dev/null

# The image's own settings for sshd are not read. The loop brings sshd back if a job kills it.
while :; do
  "$(command -v sshd)" -D -e -f /dev/null -p 22 -h /etc/ssh/ssh_host_ed25519_key -o PidFile=/run/sshd.pid \
    -o PermitRootLogin=prohibit-password -o AuthenticationMethods=publickey -o PermitUserEnvironment=yes \
    -o 'Subsystem=sftp internal-sftp'
  sleep 1
done
