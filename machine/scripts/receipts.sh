# shellcheck shell=sh disable=SC2154,SC2034
# A receipt is the one line in which the runner tells the service all that it knows of a job.

# outlives SECONDS: waits that long for the job's end. Fails if the job has no supervisor by then.
outlives() {
  await_supervisor "$1" || return 0
  if read_sentinel; then return 1; fi
  look_for_removed_job
  ! await_supervisor 0
}

# read_outcome SECONDS: waits that long for the job's end. Sets $phase, and the variables of read_sentinel.
read_outcome() {
  if read_sentinel; then
    phase=ended
  elif outlives "$1"; then
    phase=running reason=- code=- leftovers=0 finished=0
  elif read_sentinel; then
    phase=ended
  elif [ ! -d "$job" ]; then
    phase=absent reason=- code=- leftovers=0 finished=0
  else
    end_lost_job
  fi
}

# The supervisor died without a sentinel. A job is reported as ended only once its processes are dead.
end_lost_job() {
  phase=ended reason=lost code=- leftovers=0 finished=0
  reclaim_oom_mark
  find_processes || return 0
  leftovers=1
  # The caller is waiting, so a longer grace does not apply.
  schedule_kill "$default_grace"
  end_processes
  # Lets the last of their output reach the logs.
  sleep 0.1
}

# read_receipt SECONDS: waits that long for the job's end. Sets $receipt, and $phase to absent, running or ended.
read_receipt() {
  read_meta
  read_outcome "$1"
  evidence=
  if [ "$phase" = ended ] && [ "$reason" != lost ]; then read_evidence; fi
  dropped=0
  [ ! -e "$job/dropped" ] || dropped=1
  read_kill_time || kill_at=0
  receipt="label=$label kind=$kind phase=$phase reason=$reason code=$code leftovers=$leftovers"
  receipt="$receipt started=$started finished=$finished dropped=$dropped kill_at=$kill_at$evidence"
  for stream in stdout stderr; do
    read_extent "$stream"
    receipt="$receipt ${stream}_start=$extent_start ${stream}_end=$extent_end"
  done
}

# print_receipt [TEXT]: the text goes first, in the same write.
# The machine's clock goes with each receipt, so that the service can move the times to its own.
print_receipt() {
  read_clock
  printf '%s\n' "${1-}receipt 2 $receipt now=$now"
}
