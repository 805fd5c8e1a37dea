# shellcheck shell=sh disable=SC2154,SC2034
# Reads how much of each GPU is in use. Each reader prints a line for a GPU: INDEX,PERCENT,MEBIBYTES.

gpu_wait_seconds=8
amd_nodes=$sys/class/kfd/kfd/topology/nodes

# ask_driver COMMAND...: with a broken driver such a command hangs, and cannot even be killed. So it runs in the
# background, under a lock that keeps a second one from starting, and only its output is waited for, briefly.
ask_driver() {
  (exec flock -n "$lib/gpu-gauges.sh" timeout -k 1 60 "$@" </dev/null 2>/dev/null &) |
    timeout --foreground "$gpu_wait_seconds" cat
}

print_nvidia_gpus() {
  ask_driver nvidia-smi --query-gpu=index,uuid,utilization.gpu,memory.used,memory.total --format=csv,noheader,nounits |
    cut -d, -f1,3,4
}

# The driver's own files cost far less to read than amd-smi does to start. Fails if they do not have the figures.
print_amd_gpus_from_driver() {
  node=0 files=
  while [ -e "$amd_nodes/$node" ]; do
    # Processors are nodes too, with no SIMD units.
    if read_figure "$amd_nodes/$node/properties" simd_count && [ "$value" -gt 0 ]; then
      read_figure "$amd_nodes/$node/properties" drm_render_minor || return 1
      device=$sys/class/drm/renderD$value/device
      files="$files $device/gpu_busy_percent $device/mem_info_vram_used"
    fi
    node=$((node + 1))
  done
  [ -n "$files" ] || return 1
  # shellcheck disable=SC2086
  set -- $files
  file_count=$#
  # shellcheck disable=SC2046
  set -- $(ask_driver cat "$@")
  [ $# = "$file_count" ] || return 1
  index=0
  while [ $# -gt 0 ]; do
    echo "$index,$1,$(($2 / 1048576))"
    index=$((index + 1))
    shift 2
  done
}

# Its columns differ between versions, so they are found by name.
print_amd_gpus_from_smi() {
  ask_driver amd-smi monitor -vu --csv | tr -d '\r' | awk -F, '
    "gfx" in column { print $column["gpu"] "," $column["gfx"] "," $column["vram_used"]; next }
    { for (i = 1; i <= NF; i++) column[$i] = i }'
}

print_gpus() {
  if command -v nvidia-smi >/dev/null; then
    print_nvidia_gpus
  elif ! print_amd_gpus_from_driver && command -v amd-smi >/dev/null; then
    print_amd_gpus_from_smi
  fi
}

has_gpu_reader() {
  command -v nvidia-smi || [ -e "$amd_nodes" ] || command -v amd-smi
} >/dev/null

# Sets $gpus to a list such as "0:97:4012,1:-:-". A figure such as [N/A] is "-", and an error message gives no GPU.
read_gpus() {
  gpus=
  if has_gpu_reader; then gpus=$(print_gpus); fi
  [ -z "$gpus" ] || gpus=$(printf '%s\n' "$gpus" | awk -F' *, *' '
    function figure(text) { return text ~ /^[0-9]+(\.[0-9]*)?$/ ? int(text) : "-" }
    NF == 3 && $1 ~ /^[0-9]+$/ { printf "%s%d:%s:%s", count++ ? "," : "", $1, figure($2), figure($3) }')
}
