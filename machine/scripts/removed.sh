# shellcheck shell=sh disable=SC2154,SC2034
# Brings back the folder of a running job that someone has removed, as with `rm -rf ~/.merv`.
#
# A removed file lives on while a process has it open, and /proc leads to it. The supervisor has the job's lock, which
# holds a copy of its meta, on descriptor 9. Each pump has its segment of the log on descriptor 5. Neither may
# close those for one command, as in `command 9>&-`, since the shell moves its own to another number meanwhile.

# Lets an `rm -rf` that is under way finish, which would fail if files came back under its hands.
removal_seconds=0.3

# The mark tells the service that receipts may have been lost.
note_repair() {
  (umask 077 && mkdir -p "$merv") && touch "$merv/repaired"
}

# restore_job SUPERVISOR: does nothing to a folder that still has its lock.
restore_job() {
  [ ! -e "$job/lock" ] || return 0
  held_lock=/proc/$1/fd/9
  [ -e "$held_lock" ] && note_repair && mkdir -p "$job" "$merv/open" || return
  [ -s "$job/meta" ] || cat "$held_lock" >"$job/meta"
  # The job's session is led by a child of the supervisor.
  leader=$(LC_ALL=C grep -hsE "^([0-9]+) \(.*\) . $1 \1 \1 " /proc/[0-9]*/stat)
  [ -z "$leader" ] || echo "${leader%% *}" >"$job/session"
  true >"$job/begun"
  true >"$merv/open/_$label"
  ln -s "$held_lock" "$job/lock" 2>/dev/null
}

leads_its_session() {
  LC_ALL=C grep -qsE "\) . [0-9]+ $1 $1 " "/proc/$1/stat"
}

# A segment comes back as a link, until its pump next looks up from its work and puts a copy in its place.
restore_running_jobs() {
  find /proc/[0-9]*/fd/[59] -maxdepth 0 -lname "*/${merv##*/}/jobs/_*" -printf '%p %l\n' 2>/dev/null |
    while read -r descriptor path; do
      path=${path% (deleted)}
      folder=${path%/*} holder=${descriptor#/proc/}
      select_job "${folder##*/_}"
      case ${path##*/} in
      lock) [ -e "$job/lock" ] || ! leads_its_session "${holder%%/*}" || restore_job "${holder%%/*}" ;;
      std*.1*) [ -e "$job/${path##*/}" ] || { note_repair && mkdir -p "$job" && ln -s "$descriptor" "$job/${path##*/}"; } ;;
      esac
    done 2>/dev/null
}

# Call this before taking a job with no lock for one that was never launched, or is lost.
look_for_removed_job() {
  if [ -e "$job/lock" ] || read_sentinel; then return 0; fi
  sleep "$removal_seconds"
  restore_running_jobs
  read_meta
}
