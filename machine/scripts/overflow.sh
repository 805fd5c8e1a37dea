# shellcheck shell=sh disable=SC2154,SC2034
# What lets jobs start and keep their logs on a full disk: their files go to memory, and links take their place.
#
# A link needs no block of the disk if it is shorter than 60 bytes. It does need an inode, and now and then a larger
# folder, so a few spare files are kept to be given up for that.

spare_files=16

keep_spare_files() {
  [ -d "$merv/spare" ] || mkdir "$merv/spare" || return 0
  spare=0
  while [ "$spare" -lt "$spare_files" ]; do
    [ -s "$merv/spare/$spare" ] || printf '%4096s' '' >"$merv/spare/$spare" || return 0
    spare=$((spare + 1))
  done
} 2>/dev/null

# with_spare_room COMMAND...: if it fails, gives up a spare file and runs it again.
with_spare_room() {
  if "$@" 2>/dev/null; then return 0; fi
  for spare in "$merv"/spare/*; do
    rm -f "$spare"
    break
  done
  "$@"
}

# in_overflow COMMAND...: runs it with $overflow set to each folder that may have room, until it succeeds.
# The release of a borrowed machine removes these folders, in providers/ssh/host.sh.
in_overflow() {
  for overflow_parent in /dev/shm /tmp; do
    overflow=$overflow_parent/.merv-${merv##*[/_-]}
    mkdir -m 700 "$overflow" 2>/dev/null
    # Anyone can make a name in those folders.
    # shellcheck disable=SC3067
    if [ -d "$overflow" ] && [ ! -L "$overflow" ] && [ -O "$overflow" ] && "$@"; then return 0; fi
  done
  return 1
}

# print_log_files FILE...: each, and the file in the overflow that it may stand for, with a NUL after every name.
print_log_files() {
  for log; do
    printf '%s\0' "$log"
    [ -L "$log" ] || continue
    target=$(readlink "$log")
    case $target in */.merv-*/log.*) printf '%s\0' "$target" ;; esac
  done
}
