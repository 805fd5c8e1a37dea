# shellcheck shell=sh disable=SC2154,SC2034
# Finds and signals the processes of a job.
#
# They all inherit a tag: a soft limit on file locks, which Linux does not enforce, and which a new session or process
# group does not shed. The job's session finds those whose limits were reset, as they are by sudo.

# set_tag VALUE: tags this shell and all that it starts. The option is -x in bash and -w in dash.
set_tag() {
  # shellcheck disable=SC3045
  ulimit -S -x "$1" 2>/dev/null || ulimit -S -w "$1"
}

# Sets $processes to the live ones with $tag or in $session, each as PID:GROUP. Fails if there are none.
find_processes() {
  processes=
  has_tag="^Max file locks +$tag "
  is_in_session="\) . [0-9]+ [0-9]+ $session "
  # shellcheck disable=SC2013
  for found in $(LC_ALL=C exec grep -lsE "$has_tag|$is_in_session" /proc/[0-9]*/limits /proc/[0-9]*/stat); do
    pid=${found#/proc/}
    pid=${pid%/*}
    case $processes in *" $pid:"*) continue ;; esac
    { read -r stat <"/proc/$pid/stat"; } 2>/dev/null || continue
    # The fields that follow the program's name, which may itself hold spaces.
    # shellcheck disable=SC2086
    set -- ${stat##*) }
    state=${1-} group=${3-} threads=${18-}
    # A zombie with other threads left still holds its memory and its GPU.
    if [ "$state" = Z ] && [ "$threads" = 1 ]; then continue; fi
    processes="$processes $pid:$group"
  done
  [ -n "$processes" ]
}

# signal_processes SIGNAL: sends it once to each of $processes.
signal_processes() {
  targets=
  # A group that the job leads is signalled whole, which also reaches a child that was forked after the search.
  for process in $processes; do
    pid=${process%:*} group=${process#*:}
    if ! kill -0 "$pid"; then
      signal_as_root "$1" "$pid"
    elif [ "$pid" = "$group" ]; then
      targets="$targets -$group"
    fi
  done 2>/dev/null
  for process in $processes; do
    pid=${process%:*} group=${process#*:}
    case "$targets " in
    *" -$group "*) ;;
    *) targets="$targets $pid" ;;
    esac
  done
  # shellcheck disable=SC2086
  kill -s "$1" -- $targets 2>/dev/null
}

# signal_as_root SIGNAL PID: for what a job started through sudo. The service never uses sudo on a borrowed machine.
signal_as_root() {
  if [ -d "/proc/$2" ] && [ ! -e "$merv/borrowed" ]; then sudo -n kill -s "$1" "$2"; fi
}

# await_supervisor SECONDS: fails if the supervisor, which alone holds the job's lock, still lives after that long.
await_supervisor() {
  [ ! -e "$job/lock" ] || flock -s -w "$1" 8 8<"$job/lock"
}
