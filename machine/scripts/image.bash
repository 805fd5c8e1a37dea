# shellcheck shell=bash disable=SC2154
# Gets a job's image onto the machine. Needs $docker, $image, $registry_config and $pull_key, and a function `fail`.

# The pauses between tries of a pull that may work later.
pull_pauses=(2 10 30)
lasting_pull_fault='manifest unknown|not found|denied|unauthorized|no basic auth|no matching manifest|no space left|invalid reference|name unknown'
unknown_image='manifest unknown|not found|name unknown|repository does not exist'
# To a client with no login, some registries say this of an image that they do not have.
hidden_image='denied|unauthorized|forbidden'

# A tag can move, so its registry is asked each time. But a task's trials must all get the same image, so jobs with one
# pull key ask only once.
needs_pull() {
  local digests
  if ! digests=$($docker image inspect --format '{{len .RepoDigests}}' "$image" 2>/dev/null); then
    echo "merv: pulling $image" >&2
    return 0
  fi
  # An image with no digest was built on this machine, and no registry has it.
  [[ $digests != 0 && $image != *@* && ! ($pull_key && -e $merv/pulled.$pull_key) ]]
}

# The client reads a registry's login only from a folder. There it is a link to a file that this shell has open and
# has removed, so the login goes with the shell, however that ends.
pull_once() {
  if [[ -z $registry_config ]]; then
    $docker pull --quiet "$image"
    return
  fi
  mkdir -p "$job/registry" && ln -sf "/proc/$BASHPID/fd/7" "$job/registry/config.json" || return
  exec 7>"$job/registry/login" && rm "$job/registry/login" && printf %s "$registry_config" >&7 || return
  $docker --config "$job/registry" pull --quiet "$image"
  # With this line, bash does not replace itself with the client, which sudo would strip of that file.
  return
}

# is_only_local COMPLAINT: Docker's containerd store gives a digest to images that were built here too, and any store
# does to one that was pulled under another name. Only the registry's answer tells those apart.
is_only_local() {
  [[ ${1,,} =~ $unknown_image || (-z $registry_config && ${1,,} =~ $hidden_image) ]] &&
    $docker image inspect "$image" >/dev/null 2>&1
}

fetch_image() {
  local pause complaint
  needs_pull || return 0
  for pause in "${pull_pauses[@]}" none; do
    if complaint=$(pull_once 2>&1); then break; fi
    if is_only_local "$complaint"; then
      echo "merv: using this machine's own $image, since its registry does not offer it: $complaint" >&2
      break
    fi
    if [[ $pause == none || ${complaint,,} =~ $lasting_pull_fault ]]; then fail "cannot pull $image: $complaint"; fi
    sleep "$pause"
  done
  [[ -z $pull_key ]] || true >"$merv/pulled.$pull_key"
}
