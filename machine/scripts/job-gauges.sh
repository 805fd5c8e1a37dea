# shellcheck shell=sh disable=SC2154,SC2034
# Reads what each running job uses. The process table is searched once for them all.

# After a search of `outputs` folders there is a rest, so that a large tree takes no larger share of a processor.
rest_ms_per_file=2
next_search_at=0

# select_running_job MARKER: fails if the job has ended.
select_running_job() {
  [ -e "$1" ] && select_job "${1##*/open/_}" && ! read_sentinel && read_meta
}

# has_job_younger_than MILLISECONDS
has_job_younger_than() {
  newest_start=0
  for marker in "$merv"/open/_*; do
    if select_running_job "$marker" && [ "$started" -gt "$newest_start" ]; then newest_start=$started; fi
  done
  [ "$newest_start" -gt 0 ] && read_clock && [ $((now - newest_start)) -lt "$1" ]
}

# Sets $labels, $jobs to a line for each, and $tags and $sessions to patterns that find their processes.
list_jobs() {
  labels='' jobs='' tags=none sessions=none
  for marker in "$merv"/open/_*; do
    select_running_job "$marker" || continue
    read_session
    labels="$labels $label" tags="$tags|$tag" sessions="$sessions|$session"
    jobs="$jobs
job $label $tag $session $started"
  done
}

# Prints the time of the last change of each file in the jobs' `outputs`.
print_output_times() {
  for label in $labels; do
    select_job "$label"
    read_outputs || continue
    echo "changed $label 0"
    print_change_times "changed $label " "$outputs"
  done
}

# Prints the lines of /proc that tell whose each process is, and what it uses, each after the name of its file.
print_process_facts() {
  # A large machine has thousands of kernel threads, which are children of process 2.
  stats=$(grep -sHv ') . 2 0 0 ' /proc/[0-9]*/stat)
  # shellcheck disable=SC2046
  tagged=$(grep -sHE "^Max file locks +($tags) " /dev/null $(printf '%s\n' "$stats" | sed -n 's|^\(/proc/[0-9]*\)/stat:.*|\1/limits|p'))
  printf '%s\n' "$tagged" "$stats"
  statuses=/dev/null environments=/dev/null
  for pid in $(printf '%s\n' "$tagged" "$stats" | grep -E "^/proc/[0-9]+/(limits:|stat:.*\) . [0-9]+ [0-9]+ ($sessions) )" | cut -d/ -f3 | sort -u); do
    statuses="$statuses /proc/$pid/status" environments="$environments /proc/$pid/environ"
  done
  # In this order, a process that still has memory had not ended when its environment was read.
  # shellcheck disable=SC2086
  {
    grep -sHazE '^(CUDA|ROCR|HIP)_VISIBLE_DEVICES=' $environments | tr '\0\n' '\n '
    grep -sHE '^Vm(RSS|HWM):' $statuses
  }
}

# A job's processor time includes that of the children which its processes have waited for. It has the GPUs that any of
# its processes was given, or all if none was given any. /proc does not show what a shell has exported since its start,
# so of a job in which only shells were seen, that is not known.
# shellcheck disable=SC2016
add_up_by_job='
  $1 == "job" { started[$2] = $5; by_tag[$3] = $2; by_session[$4] = $2; next }
  $1 == "changed" {
    if (!($2 in changed)) changed[$2] = started[$2] + 0
    if ($3 * 1000 > changed[$2]) changed[$2] = $3 * 1000
    file_count++
    next
  }
  { split($1, path, "[/:]"); pid = path[3]; file = path[4] }
  file == "limits" { owner[pid] = by_tag[$4] }
  file == "stat" {
    is_shell[pid] = $2 ~ /^\((ba|da)?sh\)$/
    sub(/^.*\) /, "")
    if (!(pid in owner) && $4 in by_session) owner[pid] = by_session[$4]
    ticks[pid] = $12 + $13 + $14 + $15
  }
  file == "status" && /VmRSS/ { memory[owner[pid]] += $2 }
  file == "status" && !is_shell[pid] { has_program[owner[pid]] = 1 }
  file == "status" && /VmHWM/ && $2 > peak[owner[pid]] + 0 { peak[owner[pid]] = $2 }
  file == "environ" {
    sub(/^[^=]*=/, "")
    gsub(/ /, "")
    label = owner[pid]
    is_limited[label] = 1
    count = split($0, indexes, ",")
    for (i = 1; i <= count && indexes[i] ~ /^[0-9][0-9]?$/; i++) {
      if (!((label, indexes[i]) in is_listed)) gpus[label] = gpus[label] "," indexes[i]
      is_listed[label, indexes[i]] = 1
    }
  }
  END {
    for (pid in ticks) cpu_ms[owner[pid]] += ticks[pid] * 10
    for (label in started) {
      quiet = "-"
      if (label in changed) quiet = sprintf("%.0f", now > changed[label] ? now - changed[label] : 0)
      its_gpus = label in has_program ? "all" : "-"
      if (label in is_limited) its_gpus = substr(gpus[label], 2)
      printf "job_sample 1 label=%s look=%s cpu_ms=%.0f memory_kb=%.0f peak_kb=%.0f gpus=%s outputs_quiet_ms=%s\n",
        label, look, cpu_ms[label], memory[label], peak[label], its_gpus, quiet
    }
    print "files", file_count + 0
  }'

# print_job_samples whole|early: an early look comes between two samples of the machine, and searches no folder.
print_job_samples() {
  list_jobs
  [ -n "$labels" ] || return 0
  read_clock
  report=$({
    printf '%s\n' "$jobs"
    if [ "$1" = whole ] && [ "$now" -ge "$next_search_at" ]; then print_output_times; fi
    print_process_facts
  } | awk -v look="$1" -v now="$now" "$add_up_by_job")
  file_count=${report##* }
  if is_number "$file_count" 9 && [ "$file_count" -gt 0 ]; then next_search_at=$((now + file_count * rest_ms_per_file)); fi
  # Each line is written by itself, so that it cannot be mixed with a receipt on the watch's channel.
  printf '%s\n' "$report" | while read -r line; do
    case $line in job_sample*) echo "$line" ;; esac
  done
}
