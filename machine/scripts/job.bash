# shellcheck shell=bash disable=SC1090,SC1091,SC2154
# Runs a `sandbox.run` command with a login's environment. Read by `bash -c`, with the job's folder in $1.
# Its variables start with __merv_, so that no profile or command uses the same names.
# The profiles are read here, not by `bash -l`, so that nothing they print or trap reaches the job's logs.
__merv_job=$1
set --
{
  [[ ! -r /etc/profile ]] || . /etc/profile
  for __merv_file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $__merv_file ]]; then
      . "$__merv_file"
      break
    fi
  done
  # The command starts with bash's defaults, whatever the profiles set.
  set +euxv +o pipefail
  trap - EXIT ERR DEBUG
} >/dev/null 2>&1
set --

. "${__merv_job%/jobs/*}/env"
IFS= read -rd '' __merv_cwd <"$__merv_job/cwd"
IFS= read -rd '' __merv_command <"$__merv_job/command"
# The job's folder has been removed, and an empty command must not pass for one that succeeded.
[[ -n $__merv_cwd && -e $__merv_job/command ]] || exit 1
if ! builtin cd -- "$__merv_cwd" 2>/dev/null; then
  printf 'merv: cannot start in "%s": no such folder\n' "$__merv_cwd" >&2
  exit 1
fi
if [[ -e $__merv_job/environment ]]; then
  IFS= read -rd '' __merv_environment <"$__merv_job/environment"
  command rm -f "$__merv_job/environment"
  eval "$__merv_environment"
fi
# Without this proof, a profile that exits or execs would pass for a command that succeeded.
: >"$__merv_job/begun" || exit
unset __merv_job __merv_file __merv_cwd __merv_environment
