#!/bin/sh
# Stands in for systemctl, loginctl and systemd-inhibit, by the name that it is called with, so that no test touches this
# computer's own systemd. It keeps its state in files in the folder of that name.
state=$(dirname "$0")
call="$(basename "$0") $*"
echo "$call" >>"$state/calls"

is_active() {
  [ -e "$state/pid" ] && grep -qs . "/proc/$(cat "$state/pid")/cmdline"
}

stop() {
  if is_active; then kill "$(cat "$state/pid")"; fi
  while is_active; do sleep 0.1; done
}

# As under systemd, the unit's command gets none of the caller's environment.
start() {
  command=$(sed -n 's/%%/%/g; s/^ExecStart=//p' "$HOME/.config/systemd/user/merv-sandboxes.service")
  env -i HOME="$HOME" /bin/sh -c "cd /; exec $command" </dev/null >>"$state/journal" 2>&1 &
  echo $! >"$state/pid"
}

case $call in
  'systemctl --user show-environment') [ ! -e "$state/no-systemd" ] ;;
  'systemctl --user daemon-reload') ;;
  'systemctl --user enable merv-sandboxes.service') touch "$state/enabled" ;;
  'systemctl --user is-enabled merv-sandboxes.service') [ -e "$state/enabled" ] ;;
  'systemctl --user is-active merv-sandboxes.service') is_active ;;
  'systemctl --user restart merv-sandboxes.service') stop && start ;;
  'systemctl --user disable --now merv-sandboxes.service') stop && rm "$state/enabled" ;;
  'loginctl --no-ask-password enable-linger') [ ! -e "$state/no-lingering" ] && touch "$state/lingers" ;;
  'loginctl show-user '*) if [ -e "$state/lingers" ]; then echo Linger=yes; else echo Linger=no; fi ;;
  # Like a system that lets a user block only the idle action.
  'systemd-inhibit --what=idle '*' cat') touch "$state/awake" && cat && rm "$state/awake" ;;
  *) exit 1 ;;
esac
