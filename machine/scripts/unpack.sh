# shellcheck shell=sh disable=SC2154
# Puts a runner in its own folder, beside any older one. Safe to repeat, and to run twice at once.
# The service sends this on standard input, after $merv, $version and a function `write_scripts FOLDER`.
lib=$merv/lib/$version

# draft_runner PARENT: writes the scripts into a new folder there, as $draft.
draft_runner() {
  draft=$(mktemp -d "$1/.merv-runner.XXXXXX") || return 1
  # The sync keeps a power cut from leaving empty scripts under the final name.
  if write_scripts "$draft" && chmod -R 700 "$draft" && sync -d "$draft"/*; then return 0; fi
  rm -rf "$draft"
  return 1
}

# The folder appears whole or not at all.
place_runner() {
  draft_runner "$merv/lib" || return 1
  mv -T "$draft" "$lib" || { rm -rf "$draft" && return 1; }
}

# A machine whose disk is full must still have its jobs stopped and its files saved, so the scripts go wherever there
# is room, behind a link. Not on a borrowed machine, where a release would leave them behind.
place_runner_elsewhere() {
  [ ! -e "$merv/borrowed" ] || return 1
  for parent in /dev/shm /tmp; do
    draft_runner "$parent" || continue
    # It is not executable where the file system forbids programs.
    if [ -x "$draft/runner" ] && ln -s "$draft" "$lib"; then return 0; fi
    rm -rf "$draft"
  done
  return 1
}

# write_entry_point PATH LINE: replaces the file in one step, since a caller may be running it.
write_entry_point() {
  printf '#!/bin/sh\n%s\n' "$2" >"$1.new" && chmod 700 "$1.new" && sync -d "$1.new" && mv -f "$1.new" "$1"
}

# The paths that logins, callers and people use never change. They lead to the runner that was installed last.
write_entry_points() {
  write_entry_point "$merv/bin/merv_run" "exec '$lib/merv_run' \"\$@\"" &&
    write_entry_point "$merv/lib/runner" "exec '$lib/runner' \"\$@\"" &&
    write_entry_point "$merv/lib/login.sh" ". '$lib/login.sh'"
}

install_runner() {
  flock 9 || return 1
  if [ ! -x "$lib/runner" ]; then
    # A link whose folder went with a reboot, or a folder that was emptied.
    rm -rf "$lib"
    place_runner || place_runner_elsewhere || return 1
  fi
  # Logins must outlast a reboot, so they never lead through a link. If they cannot be moved, the older ones still work.
  [ -L "$lib" ] || write_entry_points || [ -s "$merv/lib/login.sh" ]
}

mkdir -p "$merv" && chmod 700 "$merv" && mkdir -p "$merv/bin" "$merv/lib" || exit 1
install_runner 9<"$merv/lib" || exit 1
