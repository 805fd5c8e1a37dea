# shellcheck shell=bash disable=SC1091,SC2154
# Runs a `sandbox.run` command in its image, and exits with its code. It takes the place of job.bash.
# Usage: bash container.bash JOB_FOLDER
#
# Docker only starts the container. Its processes carry the job's tag and belong to the login, so they are found, stopped
# and measured like any job's, and they write straight to the job's pipes. Nothing then depends on a Docker client, and
# Docker removes the container when its last process has gone. container-init.sh is the other end.
job=$1
lib=${0%/*}
merv=${lib%/lib/*}
. "$lib/docker.sh"
. "$lib/image.bash"
. "$lib/container-options.bash"

docker_wait_seconds=60
# With a GPU driver that hangs, so does the start of a container that asks for the GPUs.
container_start_seconds=600
# A start that takes longer than this no longer counts as activity.
longest_start_seconds=7200
note_every_seconds=300
code_of_sigkill=137

# The job has not begun, so its supervisor records a failed launch.
fail() {
  printf 'merv: %s\n' "$1" >&2
  exit 1
}

# Sets $image, $cwd and $command, and from `environment` $variables, $registry_config and $pull_key.
read_job() {
  local assignments
  IFS= read -rd '' image <"$job/image"
  IFS= read -rd '' cwd <"$job/cwd"
  IFS= read -rd '' command <"$job/command"
  IFS= read -rd '' assignments <"$job/environment"
  [[ -n $image && -n $cwd && -n $assignments ]] || fail "the job's files were removed before it could start"
  rm -f "$job/environment"
  eval "$assignments"
}

# Docker pulls in silence, which must not look like a stall. Until its input ends, this keeps changing a file for the
# stall timeout to see, and now and then prints a line for the service and the user.
show_signs_of_life() {
  local note_at=$note_every_seconds
  while ((SECONDS < longest_start_seconds)); do
    true 2>/dev/null >"$job/starting"
    read -rt 0.5 _
    # A status above 128 means that the time ran out.
    (($? > 128)) || return
    ((SECONDS >= note_at)) || continue
    echo "merv: still waiting for $image, after $((SECONDS / 60)) minutes" >&2
    note_at=$((SECONDS + note_every_seconds))
  done
}

await_docker() {
  until find_docker; do
    if ((SECONDS > docker_wait_seconds)) || ! is_docker_starting; then fail "this machine cannot run images: $docker_fault"; fi
    sleep 1
  done
}

# Opens descriptor 3 to the container's input and 4 from its reports. Until it has opened that pipe too, 5 keeps it from
# reading as ended.
open_pipes() {
  mkfifo "$job/container.in" "$job/container.out" || fail 'cannot make the pipes to the container'
  # shellcheck disable=SC2094
  exec 3<>"$job/container.in" 5<>"$job/container.out" 4<"$job/container.out"
}

# Sets $init_pid. Fails once the container has ended.
read_init_pid() {
  init_pid=$($docker inspect --format '{{.State.Pid}}' "merv-$tag" 2>/dev/null) && [[ $init_pid != 0 ]]
}

# Docker takes a shell that is for another processor for one that has started, and ended at once.
fail_as_unrunnable() {
  local built_for
  built_for=$($docker image inspect --format '{{.Architecture}}' "$image")
  fail "cannot start $image: its /bin/sh ended at once. The image is for $built_for, and this machine is $(uname -m)"
}

start_container() {
  local complaint report
  list_container_options
  options+=(--detach --name "merv-$tag")
  # shellcheck disable=SC2086
  complaint=$(timeout --foreground --verbose -k 5 "$container_start_seconds" $docker run "${options[@]}" "$image" \
    -c "$(<"$lib/container-init.sh")" merv-container "$job_mount" 2>&1) ||
    fail "cannot start $image: $(grep -vE -e --help -e '^[0-9a-f]{64}$' <<<"$complaint")"
  while read_init_pid || fail_as_unrunnable; do
    if read -rt 1 -u 4 report && [[ $report == started ]]; then break; fi
  done
  exec 5>&-
}

# A job whose processes could not be stopped must not start. The container ends by itself when its input does.
require_tagged_container() {
  grep -qsE "^Max file locks +$tag " "/proc/$init_pid/limits" && kill -0 "$init_pid" 2>/dev/null && return
  fail "this machine's Docker runs containers where the job could not be stopped, as on another computer"
}

single_quote() {
  printf "'%s'" "${1//\'/\'\\\'\'}"
}

# Secrets go through the pipe, so they are on no command line, and Docker neither stores nor shows them.
send_launch() {
  local launch
  launch="__merv_cwd=$(single_quote "$cwd") __merv_command=$(single_quote "$command")"$'\n'"$variables"$'\n# complete'
  # Through a descriptor that only writes, a container that has died cannot block this for ever.
  # shellcheck disable=SC2094
  exec 6>"$job/container.in" 3>&-
  printf '%s\n' "$launch" >&6
  exec 6>&-
}

# The pipe ends when the container does, or when only what the command left running keeps it alive.
exit_as_command_did() {
  local report code=''
  while read -r -u 4 report; do
    [[ ! $report =~ ^exit\ ([0-9]{1,3})$ ]] || code=${BASH_REMATCH[1]}
  done
  [[ -z $code ]] || exit "$code"
  echo 'merv: the container was killed from outside' >&2
  exit "$code_of_sigkill"
}

tag=$(ulimit -S -x)
read_job
exec 8> >(show_signs_of_life)
await_docker
fetch_image
open_pipes
start_container
require_tagged_container
exec 8>&-
# From here on a stop's SIGTERM is for the command, whose code is still wanted.
trap '' TERM
send_launch
exit_as_command_did
