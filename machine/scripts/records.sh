# shellcheck shell=sh disable=SC2154,SC2034
# What a job's folder records: its meta, its sentinel and the segments of its logs. docs/runner.md gives the formats.
# Needs $merv, the lease's folder on this machine.

segment_bytes=8388608
# Segment numbers start here, so that they all have one width and sort by name.
first_segment=1000000000

# Sets $label and $job, which the other functions act on. The underscore keeps a label such as "-x" an ordinary name.
select_job() {
  label=$1
  job=$merv/jobs/_$1
}

# read_field NAME: sets $value to that field of $fields, a line of NAME=VALUE words. Fails unless it is there once.
read_field() {
  case " $fields" in
  *" $1="*" $1="*) return 1 ;;
  *" $1="*) ;;
  *) return 1 ;;
  esac
  value=" $fields"
  value=${value#*" $1="}
  value=${value%% *}
}

# is_number TEXT MOST_DIGITS
is_number() {
  case $1 in '' | *[!0-9]*) return 1 ;; esac
  [ ${#1} -le "$2" ]
}

# write_meta FOLDER KIND TIMEOUT [GRACE]. The tag, by which the job's processes are found, is unique on this machine.
write_meta() {
  meta="2 kind=$2 timeout=$3 started=$now tag=$now$(($$ % 100000))${4:+ grace=$4}"
  # The copy is for removed.sh.
  echo "$meta" >"$1/meta" && echo "$meta" >"$1/lock"
}

# Sets $kind, $timeout, $started, $tag and $grace, which is empty if the job has none of its own. Clears $session.
read_meta() {
  kind=run timeout=0 started=0 tag=none grace='' session=none
  [ -s "$job/meta" ] || return 0
  read -r format fields <"$job/meta"
  if [ "$format" = 1 ]; then
    read -r _ kind timeout started tag <"$job/meta"
    return 0
  fi
  if read_field kind; then kind=$value; fi
  if read_field timeout; then timeout=$value; fi
  if read_field started; then started=$value; fi
  if read_field tag; then tag=$value; fi
  if read_field grace && is_number "$value" 4; then grace=$value; fi
}

# Sets $session. Call it only while the job's supervisor lives: later, the number may be another session's.
read_session() {
  [ ! -s "$job/session" ] || read -r session <"$job/session"
}

# reserve_sentinel FOLDER: takes the sentinel's room before the job starts, so that a full disk cannot refuse it later.
reserve_sentinel() {
  printf '%250s\n' '' >"$1/exit"
}

# write_sentinel REASON CODE LEFTOVERS [FIELDS]: writes over the reserved spaces, without truncating the file.
write_sentinel() {
  read_clock
  echo "2 reason=$1 code=$2 leftovers=$3 finished=$now${4:+ $4} end" 1<>"$job/exit"
}

# Sets $reason, $code, $leftovers and $finished. Fails on anything but a whole and sound sentinel.
read_sentinel() {
  [ -s "$job/exit" ] && read -r format fields <"$job/exit" || return 1
  case "$format $fields" in
  '1 '*)
    read -r _ reason code leftovers finished last_word <"$job/exit"
    [ "$last_word" = end ] || return 1
    ;;
  '2 '*' end')
    read_field reason && reason=$value &&
      read_field code && code=$value &&
      read_field leftovers && leftovers=$value &&
      read_field finished && finished=$value || return 1
    ;;
  *) return 1 ;;
  esac
  case $reason in exit | launch_failed | timeout | cancel | lease_ended | preempted) ;; *) return 1 ;; esac
  case $leftovers in 0 | 1) ;; *) return 1 ;; esac
  is_number "$code" 3 && [ "$code" -le 255 ] && is_number "$finished" 15
}

# Sets $evidence to the fields of evidence.sh that the sentinel has. Call it straight after read_sentinel.
read_evidence() {
  evidence=
  for name in cpu_ms oom killed_kb stalled disk_full; do
    if read_field "$name" && is_number "$value" 15; then evidence="$evidence $name=$value"; fi
  done
}

# read_size FILE: sets $size, to 0 if there is no such file.
read_size() {
  size=0
  [ ! -s "$1" ] || size=$(stat -L -c %s "$1" || echo 0)
}

# read_extent STREAM: sets $extent_start and $extent_end to the offsets between which the stream is still kept.
read_extent() {
  set -- "$job/$1".1*
  extent_start=0 extent_end=0
  [ -e "$1" ] || return 0
  oldest=$1
  shift $(($# - 1))
  newest=$1
  read_size "$newest"
  # What a full segment holds beyond its end is about to start the next one.
  [ "$size" -le "$segment_bytes" ] || size=$segment_bytes
  extent_start=$(((${oldest##*.} - first_segment) * segment_bytes))
  extent_end=$(((${newest##*.} - first_segment) * segment_bytes + size))
}
