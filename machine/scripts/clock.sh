# shellcheck shell=sh disable=SC2034
# The machine's clock.

# Sets $now to the milliseconds since 1970. `date +%s%3N` will not do: some versions of uutils' date refuse it, and
# others ignore the 3 or drop the leading zeros.
read_clock() {
  clock=$(date '+%s %N')
  nanoseconds=${clock#* }
  # The shell would read a number with leading zeros as octal.
  leading_zeros=${nanoseconds%%[1-9]*}
  nanoseconds=${nanoseconds#"$leading_zeros"}
  now=$((${clock%% *} * 1000 + ${nanoseconds:-0} / 1000000))
}
