#!/bin/sh
# Closes the addresses of clouds' metadata services in a network namespace, which is standard input, and becomes the
# pasta that connects it. Nothing leaves the namespace before pasta runs, and no job has the right to change a route.
# Usage: connect.sh NSENTER IP PASTA [PASTA_OPTION...]
nsenter=$1 ip=$2
shift 2

ip_inside() { "$nsenter" --net=/proc/self/fd/0 "$ip" "$@"; }

# A pasta that was killed has left its interface behind, with addresses that the next one would refuse.
ip_inside link delete eth0 2>/dev/null
ip_inside tuntap add eth0 mode tap || exit
# This makes the addresses the machine's own, but for the few that pasta then gives a narrower route. A `prohibit` route
# would not do: where it finds no route, the kernel lets a socket that is bound to eth0 send all the same.
ip_inside route add local 169.254.0.0/16 dev eth0 table main || exit
# pasta carries no IPv6, so this is only a second lock, and may fail on a kernel that has none.
ip_inside -6 route replace prohibit fd00:ec2::/32 2>/dev/null
exec "$@"
