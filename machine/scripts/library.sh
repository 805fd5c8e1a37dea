# shellcheck shell=sh disable=SC2154,SC2034
# Loads all that the programs which handle jobs share. Needs $lib, the folder of this runner's scripts.

# The lease's folder on this machine, which every runner that is installed there shares.
merv=${lib%/lib/*}

. "$lib/clock.sh"
. "$lib/records.sh"
. "$lib/processes.sh"
. "$lib/stops.sh"
. "$lib/overflow.sh"
. "$lib/claims.sh"
. "$lib/removed.sh"
. "$lib/quiet.sh"
. "$lib/evidence.sh"
. "$lib/receipts.sh"
