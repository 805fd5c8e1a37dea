#!/bin/sh
# Runs on the service's computer, and goes on if the service dies. It boots a local machine, connects its network, and
# records that it is up. Descriptor 4 is the lock on the machine's folder, and 5 appends to the record of this boot.
# Usage: start.sh RECORD NSENTER IP PASTA PASTA_OPTIONS BOOT_COMMAND..., with those four empty if the machine shares the
# host's network.
record=$1 nsenter=$2 ip=$3 pasta=$4 pasta_options=$5
shift 5
# Read now, since the service's files may be replaced before pasta has to come back.
connect=$(cat "${0%/*}/connect.sh")

# Names this process in the record, so that it is killed with the machine.
record_helper() {
  read -r stat </proc/self/stat && echo "helper $stat" >&5
}

# pasta comes back when it is killed, but one that cannot start fails the boot. Standard input is the namespace.
keep_connected() {
  record_helper
  while [ -d "/proc/$machine" ]; do
    # shellcheck disable=SC2086
    (record_helper && exec /bin/sh -c "$connect" connect.sh "$nsenter" "$ip" "$pasta" --foreground $pasta_options 5>&-)
    grep -qsx up "$record" || return
    sleep 1
  done
}

has_default_route() {
  grep -qs '^eth0.00000000' "/proc/$machine/net/route"
}

connect_network() {
  machine=$(sed -n 's/.*"child-pid": \([0-9]*\).*/\1/p' "$record")
  # With `exec`, the shell keeps no copy of the lock.
  (exec <"/proc/$machine/ns/net" 3>&- 4>&- && keep_connected) &
  until has_default_route; do
    kill -0 $! 2>/dev/null && [ -d "/proc/$machine" ] || return
    sleep 0.005
  done
}

# bubblewrap exits with init.sh, and leaves the namespaces to the processes in them.
"$@" || exit
[ -z "$pasta" ] || connect_network || exit
echo up >&5
