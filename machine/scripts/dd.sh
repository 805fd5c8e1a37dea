# shellcheck shell=sh disable=SC2034
# The dd of uutils 0.0.17 garbles a block of over 1 KiB that it writes to a pipe, and still sends the right number of bytes.

# Sets $dd_block to a size that is safe with this machine's dd.
choose_dd_block() {
  case $(dd --version 2>/dev/null) in
  *GNU*) dd_block=256K ;;
  *) dd_block=1K ;;
  esac
}
