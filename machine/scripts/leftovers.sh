# shellcheck shell=sh disable=SC2154,SC2034
# Tells whether what callers' logins left behind, such as `nohup python train.py &`, is at work or only sleeps.

# As in login.sh.
login_tag=4200000000
# /proc counts time in ticks of 10 ms.
ticks_per_second=100
# Leftovers are at work if together they use this share of one CPU, and more than the odd tick of a sleeping program.
busy_percent=1
fewest_busy_ticks=3
gpu_wait_seconds=3

# Prints the ids of the processes whose files in /proc a search has listed.
print_pids() {
  cut -d/ -f3 | sort -u
}

# read_stat PID: sets $process_session, $start_tick and $used_ticks, which includes the children that it has waited for.
read_stat() {
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  # shellcheck disable=SC2086
  set -- ${stat##*) }
  [ $# -ge 20 ] || return 1
  process_session=$4 start_tick=${20}
  used_ticks=$((${12} + ${13} + ${14} + ${15}))
}

# A watch leads its session, and names its pipe after its id. Its samples are the service's work, and not a caller's.
is_of_watch() {
  set -- "$merv/watchers/$process_session".*
  [ -p "$1" ]
}

# Sets $leftover_pids. What a login starts has its tag, or at least the lease's folder on its PATH, and the processes of
# a borrowed machine's owner have neither. sudo sheds both, so children count too.
find_leftovers() {
  leftover_pids=
  read_stat $$
  own_session=$process_session
  candidates=$({
    grep -lsE "^Max file locks +$login_tag " /proc/[0-9]*/limits
    grep -lsaF "$merv/bin" /proc/[0-9]*/environ
  } | print_pids)
  while [ -n "$candidates" ]; do
    parents=
    for pid in $candidates; do
      case "$leftover_pids " in *" $pid "*) continue ;; esac
      # A start-up file may have given this very command a login's PATH.
      if ! read_stat "$pid" || [ "$process_session" = "$own_session" ] || is_of_watch; then continue; fi
      leftover_pids="$leftover_pids $pid"
      parents="$parents|$pid"
    done
    [ -n "$parents" ] || return 0
    candidates=$(grep -lsE "\) . (${parents#|}) " /proc/[0-9]*/stat | print_pids)
  done
}

# record_use cpu|gpu yes|no: use is marked like a session, so work that has ended since the last look counts until now.
record_use() {
  if [ "$2" = yes ]; then touch "$merv/sessions" "$merv/sessions/$1"; else rm -f "$merv/sessions/$1"; fi
}

# Compares the leftovers' CPU time with that at the last look, so that work in bursts is seen too.
note_cpu_use() {
  read -r uptime _ </proc/uptime
  now_tick=$((${uptime%.*} * ticks_per_second))
  fields=
  [ ! -s "$merv/cpu_sample" ] || read -r fields <"$merv/cpu_sample"
  last_look=0
  # A sample from before a reboot may seem to lie in the future.
  if read_field at && is_number "$value" 15 && [ "$value" -le "$now_tick" ]; then last_look=$value; fi

  # Too soon to tell, so the last answer stands.
  if [ $((now_tick - last_look)) -le "$ticks_per_second" ]; then
    [ ! -e "$merv/sessions/cpu" ] || record_use cpu yes
    return 0
  fi

  sample="at=$now_tick" new_ticks=0 first_start=$now_tick
  for pid in $leftover_pids; do
    read_stat "$pid" || continue
    # With its start, since an id may be used again.
    name=$pid.$start_tick
    sample="$sample $name=$used_ticks"
    if read_field "$name" && is_number "$value" 15; then used_ticks=$((used_ticks - value)); fi
    new_ticks=$((new_ticks + used_ticks))
    [ "$start_tick" -ge "$first_start" ] || first_start=$start_tick
  done
  echo "$sample" >"$merv/cpu_sample"

  measured_since=$((last_look > first_start ? last_look : first_start))
  needed_ticks=$(((now_tick - measured_since) * busy_percent / 100))
  if [ "$new_ticks" -ge "$needed_ticks" ] && [ "$new_ticks" -ge "$fewest_busy_ticks" ]; then
    record_use cpu yes
  else
    record_use cpu no
  fi
}

query_gpus() {
  timeout -k 1 30 nvidia-smi "$1" --format=csv,noheader,nounits
}

# A process that only holds a GPU's memory is asleep. And a GPU with no process can show a load, as its driver starts.
is_gpu_in_use() {
  busy_gpus=$(query_gpus --query-gpu=uuid,utilization.gpu | sed -n 's/, *[1-9][0-9]*$//p')
  [ -n "$busy_gpus" ] || return 1
  for pid in $(query_gpus --query-compute-apps=gpu_uuid,pid | grep -F "$busy_gpus" | sed 's/.*, *//'); do
    # On a rented machine every process is the caller's, also one in a container, whose id would not be found.
    [ -e "$merv/borrowed" ] || return 0
    case "$leftover_pids " in *" $pid "*) return 0 ;; esac
  done
  return 1
}

# With a broken driver nvidia-smi hangs and cannot be killed. So it runs in the background, under a lock that keeps a
# second one from starting, and is waited for only briefly.
note_gpu_use() {
  command -v nvidia-smi >/dev/null || return 0
  {
    flock -n 6 || return 0
    (
      # With `exec`, the shell keeps no copy of the service's channel open.
      exec </dev/null >/dev/null 2>&1
      if is_gpu_in_use; then record_use gpu yes; else record_use gpu no; fi
    ) &
  } 6<"$merv/sessions"
  flock -w "$gpu_wait_seconds" "$merv/sessions" true
}
