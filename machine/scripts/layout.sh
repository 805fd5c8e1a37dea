# shellcheck shell=sh disable=SC2154
# What the lease's folder holds beside the scripts. Both the first installation and a repair lay it out.

# Sets $workdir. On a machine that is borrowed from its owner, its provider has decided on /workspace.
find_borrowed_workspace() {
  workdir=$merv/workspace
  if [ -e "$merv/workspace.made" ] || [ -e "$merv/workspace.lent" ]; then workdir=/workspace; fi
}

# As `hasRunner` in ../ssh/pool.ts tests it.
is_laid_out() {
  [ -s "$merv/env" ] && [ -d "$merv/jobs" ] && [ -d "$merv/open" ] && [ -d "$merv/tmp" ] && [ -d "$merv/watchers" ]
}

# Needs $workdir. Every job and login reads `env`.
lay_out() {
  mkdir -p "$workdir/data" "$merv/jobs" "$merv/open" "$merv/sessions" "$merv/tmp" "$merv/watchers" || return
  cat >"$merv/env.$$" <<END && mv -f "$merv/env.$$" "$merv/env"
export MERV_EXPERIMENT_DIR='$workdir' RP_DATASET_DIR='$workdir/data'
case :\$PATH: in *:'$merv/bin':*) ;; *) export PATH=\$PATH:'$merv/bin' ;; esac
END
}
