#!/bin/sh
# Lends one of the owner's machines to a lease, and takes it back. Needs no root, and every verb is safe to repeat.
# Usage: host.sh survey | claim NAME MARK KEY | inspect NAME | release NAME MARK. Prints "name value" lines.
set -eu
export LC_ALL=C
verb=$1 name=${2-} mark=${3-}
lease_dir=$HOME/.merv/$name
keys=$HOME/.ssh/authorized_keys
# A link to the lease's name. It is not under the home folder, which is one user's and may be many hosts'.
claim=/var/tmp/merv-sandboxes.lease

fail() {
  echo "$1" >&2
  exit 1
}

# This user's leases on this host. Their folders still tell when a cleaner of old files has removed the link.
own_leases() {
  for folder in "$HOME"/.merv/merv-*; do
    [ "$(cat "$folder/borrowed" 2>/dev/null)" != "$(uname -n)" ] || echo "${folder##*/}"
  done
  find "$claim" -maxdepth 0 -user "$(id -u)" -printf '%l\n' 2>/dev/null || true
}

claim_holders() {
  own_leases
  readlink "$claim" || true
}

# Ends the script if the host cannot serve a lease.
check_fitness() {
  lacks=
  for program in bash rsync flock setsid tar gzip find realpath sha256sum; do
    command -v "$program" >/dev/null || lacks="it has no $program"
  done
  [ -r /proc/self/limits ] || lacks='it does not run Linux'
  [ -w "$keys" ] || lacks="$keys is missing or cannot be written"
  [ -w /var/tmp ] || lacks='/var/tmp cannot be written'
  # shellcheck disable=SC3045
  [ "$(ulimit -H -m)" = unlimited ] || lacks='the account has a hard limit on resident memory (ulimit -H -m)'
  case $HOME in *[\'\"\\]*) lacks="the home folder's name has a quote or a backslash" ;; esac
  [ -z "$lacks" ] || { echo "unfit $lacks" && exit; }
}

# Ends the script if another lease holds the host.
check_free() {
  ! claim_holders | grep -qvxF "$name" || { echo 'state taken' && exit; }
}

# Lets one claim or release run at a time. Otherwise a repeated release could wipe the next lease's workspace.
lock() {
  exec 9</var/tmp
  flock -w 15 9 || fail 'it is still busy with an earlier claim or release'
}

# Making `data` is the test that no other host took a shared /workspace at the same moment.
take_workspace() {
  [ ! -L /workspace ] || return 0
  if mkdir /workspace; then how=made; else how=lent; fi
  inside=$(ls -A /workspace) && [ -z "$inside" ] && mkdir /workspace/data || return 0
  : >"$lease_dir/workspace.$how"
}

# Every process of the lease inherits its mark: a hard limit, far too high to matter, that only root can lift.
marked_processes() {
  grep -lsE "^Max resident set +[0-9]+ +$((mark * 1024)) " /proc/[0-9]*/limits | while IFS=/ read -r _ _ pid _; do
    # A zombie with other threads left still holds its memory and its GPU.
    [ "$(grep -csE '^(State:.Z|Threads:.1$)' "/proc/$pid/status")" = 2 ] || echo "$pid"
  done
}

# Asks the lease's processes to end, kills those left after 2 seconds, and gives up after 10.
kill_processes() {
  round=0
  while pids=$(marked_processes) && [ -n "$pids" ]; do
    [ "$round" -lt 100 ] || fail "these processes of the lease cannot be killed: $(echo "$pids" | xargs)"
    if [ "$round" = 0 ]; then
      for pid in $pids; do
        # If its parent is the sshd of a login, end that too, so that the caller's connection closes.
        parent=$(sed -n 's/^PPid:.//p' "/proc/$pid/status") || continue
        ! grep -qazE '^sshd(-session)?: [^ ]+@' "/proc/$parent/cmdline" || kill "$parent" || true
        kill "$pid" || true
      done
    elif [ "$round" -ge 20 ]; then
      # shellcheck disable=SC2086
      kill -KILL $pids || true
    fi 2>/dev/null
    round=$((round + 1))
    sleep 0.1
  done
}

# Follows no link and enters no other file system. Only folders are unlocked: a file may be a hard link to the owner's.
empty_folder() {
  find "$1" -xdev -mindepth 1 -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null || true
  find "$1" -xdev -mindepth 1 ! -path "$lease_dir/borrowed" -delete
}

case $verb in
survey)
  own_leases | sed 's/^/lease /'
  check_fitness
  echo "cpu $(nproc)"
  echo "memory $(($(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo) / 1024))"
  echo "disk $(df -B1G --output=avail "$HOME" | tail -n 1 | tr -d ' ')"
  timeout 5 nvidia-smi --query-gpu=name,memory.total --format=csv,noheader,nounits 2>/dev/null | sed -n '/,/s/^/gpu /p'
  timeout 5 docker info --format '{{.ServerVersion}} {{.SecurityOptions}}' 2>/dev/null |
    sed -nE '/name=(rootless|userns)/d; s/^[0-9a-z]/docker &/p'
  check_free
  echo 'state free'
  ;;
claim)
  check_fitness
  check_free
  lock
  check_free
  [ -L "$claim" ] || ln -sT "$name" "$claim"
  if [ ! -e "$lease_dir/enter" ]; then
    (umask 077 && mkdir -p "$lease_dir")
    uname -n >"$lease_dir/borrowed"
    take_workspace 2>/dev/null
    [ -z "$(tail -c 1 "$keys")" ] || echo >>"$keys"
    # shellcheck disable=SC2016
    grep -q " $name\$" "$keys" ||
      printf 'restrict,command=". '\''%s/enter'\'' && eval \\"$SSH_ORIGINAL_COMMAND\\"" %s %s\n' \
        "$lease_dir" "$4" "$name" >>"$keys"
    # Every login of the lease reads this file first, which marks it. Without the file, no login works.
    echo "ulimit -m $mark" >"$lease_dir/enter.new"
    mv "$lease_dir/enter.new" "$lease_dir/enter"
    sync "$lease_dir/enter" "$lease_dir" "$keys" /var/tmp/ || true
  fi
  echo 'state up'
  ;;
inspect)
  if [ -e "$lease_dir/enter" ]; then
    echo 'state up'
  elif [ -e "$lease_dir" ] || [ "$(readlink "$claim")" = "$name" ] || grep -qs " $name\$" "$keys"; then
    echo 'state ended'
  else
    echo 'state gone'
  fi
  ;;
release)
  lock
  [ ! -d "$lease_dir" ] || chmod u+rwx "$lease_dir"
  # Shuts every login out at once, also when the disk is too full to rewrite the keys.
  rm -f "$lease_dir/enter"
  kill_processes
  if [ -e "$lease_dir/workspace.made" ] || [ -e "$lease_dir/workspace.lent" ]; then
    [ ! -e /workspace ] || empty_folder /workspace
    [ ! -e "$lease_dir/workspace.made" ] || rm -df /workspace
  fi
  [ ! -e "$lease_dir" ] || empty_folder "$lease_dir"
  # What the runner put elsewhere while the disk was full, as machine/scripts/overflow.sh names it.
  rm -rf "/dev/shm/.merv-${name##*-}" "/tmp/.merv-${name##*-}" || true
  ! grep -qs " $name\$" "$keys" || sed -i --follow-symlinks "/ $name\$/d" "$keys"
  rm -rf "$lease_dir"
  rmdir "$HOME/.merv" 2>/dev/null || true
  [ "$(readlink "$claim")" != "$name" ] || rm "$claim"
  echo 'state gone'
  ;;
*) exit 64 ;;
esac
