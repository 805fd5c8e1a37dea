# shellcheck shell=sh disable=SC2154,SC2034
# The lines of authorized_keys that let the service and its callers in. Needs $lease, $ca_key and $is_borrowed.

authorized_keys=$HOME/.ssh/authorized_keys

is_authorized() {
  grep -qsF "$1" "$authorized_keys"
}

authorize() {
  # The file's last line may lack its line end.
  [ -z "$(tail -c 1 "$authorized_keys" 2>/dev/null)" ] || echo >>"$authorized_keys"
  printf '%s\n' "$1" >>"$authorized_keys"
}

admit_certificates() {
  if is_authorized "$ca_key"; then return 0; fi
  options=cert-authority
  login=". '$merv/lib/login.sh'"
  if [ "$is_borrowed" = yes ]; then
    # A tunnel cannot be told from the owner's own, so a release could not close it.
    options=$options,no-port-forwarding
    login=". '$merv/enter' && $login"
  fi
  authorize "$options,principals=\"$lease\",command=\"merv='$merv'; $login\" $ca_key ${merv##*/}"
}

# keep_access SERVICE_KEY: puts back a line that has gone, beside whatever is there now. Fails if one is still missing.
keep_access() {
  # On a borrowed machine it may be the owner who has shut the lease out.
  if [ "$is_borrowed" = yes ]; then
    is_authorized "$1" && is_authorized "$ca_key"
    return
  fi
  # sshd ignores keys that others could have written.
  find -L "$HOME" "$HOME/.ssh" "$authorized_keys" -maxdepth 0 -perm /022 -exec chmod go-w {} +
  if is_authorized "$1" && is_authorized "$ca_key"; then return 0; fi
  (
    umask 077
    mkdir -p "$HOME/.ssh"
    chmod u+rwX "$HOME/.ssh" "$authorized_keys"
    is_authorized "$1" || authorize "$1"
    admit_certificates
    sync -d "$authorized_keys"
  )
  is_authorized "$1" && is_authorized "$ca_key"
} 2>/dev/null
