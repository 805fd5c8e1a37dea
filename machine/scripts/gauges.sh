# shellcheck shell=sh disable=SC2154,SC2034
# Reads how much of the machine's processors, memory and disk is in use. What cannot be read is "-".

# Tests put a folder of their own in the place of /sys.
sys=${MERV_SYS:-/sys}
cgroup=$sys/fs/cgroup

# In a container /proc describes the whole host. Only there does the topmost cgroup have this file.
is_container() {
  [ -r "$cgroup/memory.current" ]
}

# read_figure FILE NAME: sets $value to the number that follows NAME at the start of a line.
read_figure() {
  [ -r "$1" ] || return 1
  while read -r name value _; do
    if [ "$name" = "$2" ]; then
      is_number "$value" 18
      return
    fi
  done <"$1"
  return 1
}

# These two set $cpu_used and $cpu_had: the processor time that was used, and that there was, since some moment.
read_host_cpu_time() {
  read -r _ user nice system idle waiting interrupts soft_interrupts stolen _ </proc/stat
  cpu_used=$((user + nice + system + interrupts + soft_interrupts))
  cpu_had=$((cpu_used + idle + waiting + stolen))
}

read_container_cpu_time() {
  if [ -z "${millicores-}" ]; then
    quota=max
    [ ! -r "$cgroup/cpu.max" ] || read -r quota period <"$cgroup/cpu.max"
    if is_number "$quota" 12; then millicores=$((quota * 1000 / period)); else millicores=$(($(nproc) * 1000)); fi
  fi
  read_figure "$cgroup/cpu.stat" usage_usec || value=0
  read_clock
  cpu_used=$value cpu_had=$((now * millicores))
}

# Sets $cpu_permille to the share of all processors that was used since the last call.
read_cpu() {
  used_before=${cpu_used-} had_before=${cpu_had-}
  if is_container; then read_container_cpu_time; else read_host_cpu_time; fi
  cpu_permille=-
  if [ -n "$had_before" ] && [ "$cpu_had" -gt "$had_before" ] && [ "$cpu_used" -ge "$used_before" ]; then
    cpu_permille=$(((cpu_used - used_before) * 1000 / (cpu_had - had_before)))
  fi
}

# Sets $memory_kb. The cache of files is left out, since the kernel gives it up when memory is needed.
read_memory() {
  memory_kb=-
  if is_container; then
    read -r bytes <"$cgroup/memory.current"
    if read_figure "$cgroup/memory.stat" inactive_file; then bytes=$((bytes - value)); fi
    if read_figure "$cgroup/memory.stat" active_file; then bytes=$((bytes - value)); fi
    [ "$bytes" -lt 0 ] || memory_kb=$((bytes / 1024))
  elif read_figure /proc/meminfo MemTotal: && total_kb=$value && read_figure /proc/meminfo MemAvailable:; then
    memory_kb=$((total_kb - value))
  fi
}

# Sets $disk_free_kb to what the login can still write in the workspace.
read_disk() {
  disk_free_kb=-
  # shellcheck disable=SC1091
  blocks=$([ ! -r "$merv/env" ] || . "$merv/env" && exec stat -f -c '%a * %S' "${MERV_EXPERIMENT_DIR:-.}") || return 0
  # shellcheck disable=SC2004
  disk_free_kb=$(($blocks / 1024))
}
