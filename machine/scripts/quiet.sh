# shellcheck shell=sh disable=SC2154,SC2034
# How long a job has been quiet, by the times of its files.

# Sets $outputs to the folder that is saved as the job's results. Fails if it has none.
read_outputs() {
  outputs=
  [ -s "$job/outputs" ] || return 1
  # The file has no line end of its own, so a read that meets none has read it all.
  IFS= read -r outputs <"$job/outputs" || return 0
  # The dot keeps the shell from dropping a line end with which the name ends.
  outputs=$(cat "$job/outputs" && echo .) && outputs=${outputs%.}
}

# print_change_times PREFIX PATH...: a line for each file, with its time in seconds. Needs $now.
print_change_times() {
  prefix=$1
  shift
  # A file with a date in the future, as from an archive, must not make a job look active for ever.
  find -H "$@" ! -newermt "@$((now / 1000 + 600))" -printf "$prefix%T@\n" 2>/dev/null
}

# read_quiet_time PATH...: sets $quiet_ms to the time since the job started or anything under those paths changed.
read_quiet_time() {
  read_clock
  latest=$(print_change_times '' "$@" | LC_ALL=C sort -n | tail -n 1)
  # Rounded up, so that a job is never taken for quieter than it is.
  latest=${latest%.*}
  is_number "$latest" 12 || latest=0
  latest=$(((latest + 1) * 1000))
  [ "$latest" -ge "$started" ] || latest=$started
  read_clock
  quiet_ms=$((now > latest ? now - latest : 0))
}

# has_been_quiet SECONDS: has the job printed nothing, and changed nothing in $outputs, for that long? Sets $quiet_ms.
has_been_quiet() {
  read_quiet_time "$job"/stdout.1* "$job"/stderr.1* "$job/dropped" "$job/starting" ${outputs:+"$outputs"}
  [ "$quiet_ms" -ge $(($1 * 1000)) ]
}

# await_stall SECONDS: returns once the job has been quiet for that long.
await_stall() {
  while :; do
    if has_been_quiet "$1"; then
      # Logs that were removed show no output, until they are put back.
      restore_running_jobs
      if has_been_quiet "$1"; then return 0; fi
    fi
    sleep "$(($1 * 1000 - quiet_ms))e-3"
  done
}
