# shellcheck shell=sh disable=SC2154,SC2034
# Finds out whether this machine can run containers, and how the login gets to Docker.

docker_answer_seconds=20
# Docker can start after sshd, so for this long after a boot its silence means nothing.
docker_start_seconds=300

# Sets $docker_info to Docker's answer.
ask_docker() {
  docker_info=$(timeout "$docker_answer_seconds" "$@" info --format 'version={{.ServerVersion}} {{.SecurityOptions}}' 2>/dev/null)
  # Some versions of the client exit 0 when they cannot reach the daemon, and do not say why.
  case $docker_info in *version=[0-9a-z]*) ;; *) return 1 ;; esac
}

# The service never uses sudo on a borrowed machine.
may_use_sudo() {
  [ ! -e "$merv/borrowed" ] && sudo -n true 2>/dev/null
}

is_docker_starting() {
  read -r uptime _ </proc/uptime
  [ "${uptime%.*}" -lt "$docker_start_seconds" ] && systemctl is-enabled docker >/dev/null 2>&1
}

# Sets $docker to the words that run Docker's client. If it fails, $docker_fault says why.
find_docker() {
  docker=docker docker_fault='it has no Docker'
  command -v docker >/dev/null || return 1
  if ! ask_docker docker; then
    docker='sudo -n docker' docker_fault='its Docker daemon does not answer, or its login is not in the group "docker"'
    may_use_sudo && ask_docker sudo -n docker || return 1
  fi
  docker_fault="its Docker maps user ids, so a job's files would not belong to the login"
  case $docker_info in *name=rootless* | *name=userns*) return 1 ;; esac
}
