# shellcheck shell=sh disable=SC2154,SC2034
# How a job comes to exist: its folder is built aside, renamed into place once, and handed to a supervisor.

# prepare_job KIND TIMEOUT [GRACE]: builds a job's folder as $draft, and holds its lock on descriptor 9.
prepare_job() {
  read_clock
  draft=$drafts/$now.$$
  mkdir "$draft" &&
    write_meta "$draft" "$@" &&
    reserve_sentinel "$draft" &&
    mkfifo "$draft/stdout.pipe" "$draft/stderr.pipe" &&
    command exec 9>>"$draft/lock" &&
    flock 9
}

discard_draft() {
  exec 9>&-
  rm -rf "$draft"
}

# write_draft_anywhere COMMAND...: runs a command that builds $draft. On a full disk it is built in the overflow.
write_draft_anywhere() {
  drafts=$merv/tmp
  if "$@" 2>/dev/null; then return 0; fi
  discard_draft
  in_overflow write_draft_in_overflow "$@"
}

write_draft_in_overflow() {
  drafts=$overflow
  if "$@" 2>/dev/null; then return 0; fi
  discard_draft
  return 1
}

# A link stays the label's claim after a reboot has emptied the overflow.
is_claimed() {
  [ -d "$job" ] || [ -L "$job" ]
}

place_draft() {
  if [ "$drafts" = "$merv/tmp" ]; then
    ! is_claimed && flock "$merv/jobs" mv -T "$draft" "$job"
  else
    flock "$merv/jobs" ln -sT "$draft" "$job"
  fi
}

mark_as_open() {
  true >"$merv/open/_$label"
}

# A label can be claimed only once, because the rename or the link fails if the label's folder exists. Renames take turns,
# since older versions of uutils' mv answer a lost race by replacing the winner's folder.
claim_label() {
  if ! with_spare_room place_draft 2>/dev/null; then
    discard_draft
    return 1
  fi
  with_spare_room mark_as_open
  # A reboot must not forget the claim, or a repeated launch would run the job again. Without -d, here and elsewhere,
  # uutils' sync flushes every disk, and so waits for the checkpoints of all other jobs.
  sync -d "$job/meta" "$merv/jobs"
  [ ! -e "$merv/closed" ] || { read_closing_reason && record_stop "$closing_reason"; }
  return 0
}

# Hands the lock to a supervisor. This returns when the supervisor closes its output, which it does once it no longer
# belongs to the caller. Its command line names neither the job nor its command, so `pkill -f train` kills only the job.
start_supervisor() {
  : "$(export label && exec setsid -f "$lib/supervise" </dev/null 2>/dev/null)"
  exec 9>&-
}

# What the watches are told, in place of a label, once the cloud has given notice. No label has a colon.
notice_word=notice:

# Tells every watch to follow the job. Opening a pipe both ways never blocks, whether or not it has a reader.
announce_job() {
  for watcher in "$merv"/watchers/*; do
    [ ! -p "$watcher" ] || printf '%s\n' "$label" 1<>"$watcher"
  done
}
