# shellcheck shell=sh disable=SC2016
# The first process of a job's container, run by the image's /bin/sh. $1 is the job's folder. See container.bash.
# When this process ends, the kernel kills all others in the container. So it outlives a SIGTERM and the command too,
# and the runner decides how long they have.
trap : TERM INT HUP QUIT

# Opening a pipe both ways never blocks, so a runner that has died leaves this nothing to wait for.
# shellcheck disable=SC2094
exec 3<>"$1/container.out" 4<>"$1/container.in" 5<"$1/container.in" 4>&-
echo started >&3
exec >/dev/null 2>&1

# Its variables start with __merv_, so that no command uses the same names.
begin='
while IFS= read -r __merv_line; do __merv_launch="$__merv_launch
$__merv_line"; done
exec </dev/null
case $__merv_launch in *"# complete") eval "$__merv_launch" ;; *) exit 1 ;; esac
# A stop that came before this process did could not signal it.
for __merv_line in "$1"/kill_at.* "$1/exited"; do [ ! -e "$__merv_line" ] || exit 143; done
exec >"$1/stdout.pipe" 2>"$1/stderr.pipe"
if ! cd -- "$__merv_cwd" 2>/dev/null; then
  printf "merv: cannot start in \"%s\": no such folder in the container\n" "$__merv_cwd" >&2
  exit 1
fi
: >"$1/begun" || exit
unset __merv_line __merv_launch __merv_cwd
set --
eval "$__merv_command"'

shell=$(command -v bash) || shell=/bin/sh
"$shell" -c "$begin" "${shell##*/}" "$1" <&5 3>&- 5<&-
echo "exit $?" >&3

while kill -0 -1; do
  exec 3>&-
  sleep 0.1 || sleep 1
done
