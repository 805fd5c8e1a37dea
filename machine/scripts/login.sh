# shellcheck shell=sh disable=SC2154,SC1091
# Read by the user's shell at the start of every certificate login, with $merv set. Needs no root.
. "$merv/env"
# This file tells `idle` of the session. It may fail, because a full disk must not lock anyone out.
{ true >"$merv/sessions/$$"; } 2>/dev/null
# All that this login starts inherits a tag, by which `idle` finds what it leaves behind. See processes.sh.
# shellcheck disable=SC3045
{ ulimit -S -x 4200000000 || ulimit -S -w 4200000000; } 2>/dev/null
cd "$MERV_EXPERIMENT_DIR" 2>/dev/null || true

case ${SSH_ORIGINAL_COMMAND-} in
'') exec "${SHELL:-/bin/sh}" -l ;;
internal-sftp*)
  # sshd's built-in server, which scp asks for, cannot be reached from a forced command.
  for server in /usr/lib/openssh/sftp-server /usr/libexec/openssh/sftp-server /usr/lib/ssh/sftp-server; do
    [ ! -x "$server" ] || exec "$server"
  done
  exit 127
  ;;
esac
unset merv
eval "$SSH_ORIGINAL_COMMAND"
