# shellcheck shell=sh disable=SC2154,SC2034
# What a supervisor finds out about its job's end: its processor time, and why it may have failed.
#
# The kernel counts the processes that it kills for memory, and logs each with its oom_score_adj. So every running job
# gets a small value of its own, its mark, which its processes inherit. That tells its victims from a neighbour's.

marks=$merv/oom_marks
most_marks=99
code_of_sigkill=137
# A disk with less room than this, and with less than a tenth free, counts as full.
least_free_bytes=33554432
# The search for what has filled a disk delays the job's outcome, so it is cut short.
most_search_seconds=5

# In a container, process 2 is not the kernel's own, and the kernel's log also has the victims of other machines.
has_own_kernel() {
  { read -r name </proc/2/comm; } 2>/dev/null && [ "$name" = kthreadd ]
}

# Sets $oom_mark to the lowest that is free, or to nothing. Each step makes a job look larger by 0.1% of the memory.
take_oom_mark() {
  oom_mark=1
  if ! has_own_kernel; then
    # Machines that share a kernel start at different marks.
    namespace=$(stat -L -c %i /proc/self/ns/pid)
    oom_mark=$((${namespace:-0} % 29 * 10 + 1))
  fi
  last_mark=$((oom_mark + most_marks))
  [ -d "$marks" ] || mkdir "$marks"
  set -C
  # systemd gives its own processes multiples of 100.
  until [ $((oom_mark % 100)) != 0 ] && true >"$marks/$oom_mark"; do
    oom_mark=$((oom_mark + 1))
    [ "$oom_mark" -lt "$last_mark" ] || { oom_mark='' && break; }
  done
  set +C
  [ -z "$oom_mark" ] || true >"$job/oom_mark.$oom_mark"
}

return_oom_mark() {
  [ -z "$oom_mark" ] || rm -f "$job/oom_mark.$oom_mark" "$marks/$oom_mark"
}

# For a job whose supervisor has died. Only one caller can remove its file, so a mark is never returned twice.
reclaim_oom_mark() {
  set -- "$job"/oom_mark.*
  if [ -e "$1" ] && rm "$1"; then rm -f "$marks/${1##*.}"; fi 2>/dev/null
}

# Sets $machine_kills, and $group_kills for this process's cgroup, to how many processes were killed for memory.
count_oom_kills() {
  group=
  while read -r line; do
    case $line in 0::*) group=${line#0::} ;; esac
  done </proc/self/cgroup
  # shellcheck disable=SC2046
  set -- $(grep -hs '^oom_kill ' /proc/vmstat "/sys/fs/cgroup$group/memory.events")
  machine_kills=${2:-0} group_kills=${4:-0}
}

begin_evidence() {
  take_oom_mark
  count_oom_kills
  machine_kills_before=$machine_kills group_kills_before=$group_kills
}

# The service never uses sudo on a borrowed machine.
print_kernel_log() {
  dmesg || { [ ! -e "$merv/borrowed" ] && timeout 10 sudo -n dmesg; }
}

# No other job has a mark, and none was taken or returned after this job's.
has_run_alone() {
  set -- "$marks"/*
  [ -n "$oom_mark" ] && [ $# = 1 ] && [ -z "$(find "$marks" -maxdepth 0 -newer "$1")" ]
}

# Sets $killed_kb to the memory that the job's largest victim had, or to 0 if that is not known.
was_killed_for_memory() {
  killed_kb=0
  count_oom_kills
  new_kills=$((machine_kills - machine_kills_before))
  [ "$new_kills" -gt 0 ] || return 1
  victims=$(print_kernel_log | grep 'Killed process .* oom_score_adj:' | tail -n "$new_kills")
  if [ -z "$victims" ]; then
    # With no names, the count of the cgroup must do. All jobs share that, so it proves something only of a lone one.
    [ "$group_kills" -gt "$group_kills_before" ] && [ "$code" = "$code_of_sigkill" ] && has_run_alone
    return
  fi
  has_own_kernel || [ "$code" = "$code_of_sigkill" ] || return 1
  killed_kb=$(printf '%s\n' "$victims" |
    sed -n "s/.* anon-rss:\([0-9]*\)kB.* oom_score_adj:${oom_mark:-none}\$/\1/p" | sort -n | tail -n 1)
  [ -n "$killed_kb" ]
}

# Sets $lacking_bytes to how much more room would make it not full, which is 0 if it lacks only inodes.
is_workspace_full() {
  # shellcheck disable=SC2046,SC1091
  set -- $(. "$merv/env" && exec stat -f -c '%a %b %S %d %c' "$MERV_EXPERIMENT_DIR")
  [ $# = 5 ] || return 1
  free_blocks=$1 blocks=$2 block_bytes=$3 free_inodes=$4 inodes=$5
  enough_bytes=$((blocks * block_bytes / 10))
  [ "$enough_bytes" -le "$least_free_bytes" ] || enough_bytes=$least_free_bytes
  lacking_bytes=$((enough_bytes - free_blocks * block_bytes))
  [ "$lacking_bytes" -le 0 ] || return 0
  lacking_bytes=0
  [ "$inodes" != 0 ] && [ "$free_inodes" = 0 ]
}

# To measure the disk as every job starts would slow them all. So it has filled up during this one if it would not be
# full without the files that have changed since then. Jobs' own receipts are left out. Needs $lacking_bytes.
has_filled_since_start() (
  # shellcheck disable=SC1091
  . "$merv/env"
  timeout -s KILL "$most_search_seconds" find -H "$MERV_EXPERIMENT_DIR" "$HOME" /tmp -xdev \
    -samefile "$merv/jobs" -prune -o -type f -cnewer "$job/meta" -printf '%D %i %b\n' |
    awk -v disk="$(stat -L -c %d "$MERV_EXPERIMENT_DIR")" -v lacking="$lacking_bytes" '
      $1 == disk && !seen[$2]++ && (bytes += $3 * 512) >= lacking { has_filled = 1; exit }
      END { exit !has_filled }'
)

# Sets $cpu_ms to the processor time of the children that this shell has waited for, and of theirs.
read_children_time() {
  read -r stat <"/proc/$$/stat"
  # shellcheck disable=SC2086
  set -- ${stat##*) }
  cpu_ms=$(((${14:-0} + ${15:-0}) * 10))
}

# Sets $evidence to fields for the sentinel. Needs $code and $cpu_ms.
gather_evidence() {
  evidence="cpu_ms=$cpu_ms"
  [ ! -e "$job/stalled" ] || evidence="$evidence stalled=1"
  [ "$code" != 0 ] || return 0
  if was_killed_for_memory; then evidence="$evidence oom=1 killed_kb=$killed_kb"; fi
  # A job whose folder is a link began on a full disk, which then says nothing of why it failed.
  if [ ! -L "$job" ] && is_workspace_full && has_filled_since_start; then evidence="$evidence disk_full=1"; fi
}
