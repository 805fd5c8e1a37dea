# shellcheck shell=sh disable=SC2154,SC2034
# How a job is stopped: one SIGTERM, and after a grace SIGKILL for whatever is left.
#
# A cancel, a timeout and a close may all come at once, from different processes, so what they agree on is kept in the
# job's folder. It is kept in the names of empty files, which a full disk still has room for.

default_grace=10
longest_pause_ms=640

# Sets $stop_reason to why the job was stopped, and fails if it was not.
read_stop_reason() {
  for stop_reason in timeout cancel lease_ended preempted; do
    [ ! -e "$job/stop.$stop_reason" ] || return 0
  done
  return 1
}

# Sets $closing_reason to why this machine stops all its jobs.
read_closing_reason() {
  if [ -e "$merv/preempted" ]; then closing_reason=preempted; else closing_reason=lease_ended; fi
}

# record_stop REASON: the first reason stands. Schedule the kill first, so that whoever sees a reason finds its time.
record_stop() {
  read_stop_reason || true >"$job/stop.$1"
}

# Sets $kill_at to the earliest time that anyone has scheduled, and fails if nobody has.
read_kill_time() {
  set -- "$job"/kill_at.*
  is_number "${1##*.}" 15 || return 1
  kill_at=${1##*.}
}

# schedule_kill SECONDS: SIGKILL is due in that long, unless it is due sooner already. Sets $kill_at.
schedule_kill() {
  read_clock
  wanted_at=$((now + $1 * 1000))
  if read_kill_time && [ "$kill_at" -le "$wanted_at" ]; then return 0; fi
  kill_at=$wanted_at
  true >"$job/kill_at.$kill_at"
}

# Succeeds for only one caller, who must then send the SIGTERM. A second one could interrupt a last checkpoint.
claim_sigterm() {
  set -C
  { true >"$job/sigterm"; } 2>/dev/null
  claim_status=$?
  set +C
  # If the file cannot be made at all, the job must still be told.
  [ "$claim_status" = 0 ] || [ ! -e "$job/sigterm" ]
}

# Returns only when the job has no process left. The kill time is read at each turn, because it may be brought forward.
await_death() {
  read_kill_time || schedule_kill "$default_grace"
  pause_ms=10 has_killed=no
  while find_processes; do
    read_kill_time
    read_clock
    if [ "$now" -ge "$kill_at" ]; then
      signal_processes KILL
      # They usually die at once, so the pauses start again.
      [ "$has_killed" = yes ] || pause_ms=10
      has_killed=yes
    fi
    sleep "${pause_ms}e-3"
    [ "$pause_ms" -ge "$longest_pause_ms" ] || pause_ms=$((pause_ms * 2))
  done
}

end_processes() {
  find_processes || return 0
  if claim_sigterm; then signal_processes TERM; fi
  await_death
}

# Carries a stop out, and returns when the job has ended. With the lock on `meta`, only one process does so at a time.
carry_out_stop() {
  flock -n 7 || return 0
  # A job that has had its SIGTERM is usually gone in a moment, which saves a search of the process table.
  if [ -e "$job/sigterm" ]; then pause=0.5; else pause=0; fi
  # A loop, since the supervisor may be about to start the job.
  until await_supervisor "$pause"; do
    if [ -e "$job/exited" ]; then
      # The supervisor ends what the command left.
      pause=1
    else
      pause=0.02
      read_session
      end_processes
    fi
  done
  # A supervisor that was killed has left its processes behind.
  session=none
  read_sentinel || end_processes
} 7<"$job/meta"
