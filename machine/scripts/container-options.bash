# shellcheck shell=bash disable=SC1091,SC2154
# The options of `docker run` that make a container as like the machine as it can be. Each function adds to $options.

job_mount=/run/merv-job
container_home=/home/merv
# Tests put a folder of their own in the place of the machine's /dev, /proc and /sys.
driver_root=''

# The job's user is the login, with a name and a home in the container. Each image has one home, which its jobs share.
add_user_options() {
  local uid gid group digest home
  uid=$(id -u) gid=$(id -g)
  digest=$(printf %s "$image" | sha256sum)
  home=$merv/homes/${digest:0:16}
  mkdir -p "$home" || fail "cannot make the container's home"
  options+=(--user "$uid:$gid" --volume "$home:$container_home" --env "HOME=$container_home")
  # The GPUs' devices may be open only to a group.
  for group in $(id -G); do options+=(--group-add "$group"); done
  if [[ $uid == 0 ]]; then return; fi
  printf '%s\n' 'root:x:0:0::/root:/bin/sh' "merv:x:$uid:$gid::$container_home:/bin/sh" >"$job/passwd"
  options+=(--volume "$job/passwd:/etc/passwd:ro" --env USER=merv --env LOGNAME=merv)
}

add_workspace_options() {
  . "$merv/env"
  options+=(--volume "$MERV_EXPERIMENT_DIR:$MERV_EXPERIMENT_DIR" --env "MERV_EXPERIMENT_DIR=$MERV_EXPERIMENT_DIR")
  options+=(--env "RP_DATASET_DIR=$RP_DATASET_DIR")
  [[ $MERV_EXPERIMENT_DIR == /workspace ]] || options+=(--volume "$MERV_EXPERIMENT_DIR:/workspace")
}

has_nvidia_card() {
  local device
  for device in "$driver_root"/sys/bus/pci/devices/*; do
    [[ -r $device/vendor && $(<"$device/vendor") == 0x10de && $(<"$device/class") == 0x03* ]] && return 0
  done
  return 1
}

# The driver's files come first, since nvidia-smi can fail or hang where there are GPUs. A job must not then take their
# absence for granted, and train on the CPU.
has_nvidia_gpus() {
  local file count
  for file in "$driver_root"/proc/driver/nvidia/gpus/* "$driver_root"/dev/nvidia[0-9]*; do
    [[ ! -e $file ]] || return 0
  done
  command -v nvidia-smi >/dev/null || return 1
  # This loads a driver that nothing has used yet. If it sticks there, it must hold none of the job's pipes open.
  count=$("$lib/gpus" 2>/dev/null 3>&- 4>&- 5>&- 8>&-)
  [[ $count != [1-9]* ]] || return 0
  if has_nvidia_card; then fail "cannot start $image: this machine has an NVIDIA GPU, and nvidia-smi does not show it"; fi
  [[ $count == 0 ]] || echo 'merv: nvidia-smi failed and no NVIDIA GPU was found, so the container has none' >&2
  return 1
}

# A container gets every GPU, so they have the numbers that they have outside, and CUDA_VISIBLE_DEVICES means the same.
add_gpu_options() {
  local device has_devices=no
  if has_nvidia_gpus; then options+=(--gpus all); fi
  # NVIDIA's devices are named too, or the container would lose them whenever systemd reloads.
  for device in /dev/nvidia[0-9]* /dev/nvidiactl /dev/nvidia-uvm* /dev/kfd /dev/dri/renderD* /dev/infiniband/*; do
    [[ -c $device ]] || continue
    options+=(--device "$device")
    has_devices=yes
  done
  [[ $has_devices == no ]] || options+=(--ulimit memlock=-1)
}

# The marks that a job's processes would inherit: its tag, the score by which its victims of a lack of memory are known,
# and on a borrowed machine the limit by which a release finds all that the lease has started.
add_mark_options() {
  local lease_mark
  options+=(--ulimit "locks=$tag" --oom-score-adj "$(</proc/self/oom_score_adj)")
  lease_mark=$(ulimit -H -m)
  [[ $lease_mark == unlimited ]] || options+=(--ulimit "rss=$((lease_mark * 1024))")
}

list_container_options() {
  local memory_kb
  read -r _ memory_kb _ </proc/meminfo
  options=(--rm --pull never --log-driver none --no-healthcheck --init=false --entrypoint /bin/sh)
  options+=(--network host --shm-size "${memory_kb}k" --env PYTHONUNBUFFERED=1 --volume "$job:$job_mount")
  add_mark_options
  add_user_options
  add_workspace_options
  add_gpu_options
}
