#!/bin/sh
# Usage, as root: install-debian.sh PACKAGE...
#
# Installs packages for their programs alone. Debian would also start each server, now and at every
# boot; this leaves the new ones off, and any that were there before as they are.
set -eu

services='redis-server.service rabbitmq-server.service epmd.socket epmd.service
    postgresql.service pgbouncer.service prometheus.service'
policy=/usr/sbin/policy-rc.d

exists() {
    [ -e "/lib/systemd/system/$1" ]
}

new=''
for service in $services; do
    exists "$service" || new="$new $service"
done

# Packages ask this program whether they may start a service. If the machine has one, that rules.
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod +x $policy
fi

echo "Installing $*" >&2
export DEBIAN_FRONTEND=noninteractive
apt-get -q update
apt-get -q install --yes --no-install-recommends "$@"

for service in $new; do
    if exists "$service" && command -v systemctl >/dev/null; then
        systemctl disable "$service"
    fi
done
