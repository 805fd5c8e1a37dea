# shellcheck shell=bash
# Prints a line whenever the watch should check the machine: if a key or a path is missing, and else once a minute.
# It ends when its standard input does. It is in bash, which can wait and look with no new process, so that an idle
# machine uses next to no CPU. Usage: bash glance.bash AUTHORIZED_KEYS SERVICE_KEY CA_KEY PATH...
pause_seconds=2
glances_per_minute=30

looks_sound() {
  local keys='' path
  IFS= read -rd '' keys <"$1"
  [[ $keys == *"$2"* && $keys == *"$3"* ]] || return 1
  for path in "${@:4}"; do [[ -e $path ]] || return 1; done
} 2>/dev/null

for ((glance = 1; ; glance++)); do
  read -rt "$pause_seconds" _
  # A status above 128 means that the time ran out.
  (($? > 128)) || exit
  if ! looks_sound "$@" || ((glance % glances_per_minute == 0)); then echo; fi
done
