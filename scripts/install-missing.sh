#!/bin/sh
# Usage: install-missing.sh PROGRAM...
#
# Installs the packages of the programs that are missing, on Debian and its kin, as root or
# through sudo. Where it may not, it prints the command to run, and fails.
set -eu

# Where like-testkit looks, besides PATH.
for directory in "${LIKES_SERVERS_PREFIX:-/nonexistent}/bin" /usr/lib/postgresql/*/bin /usr/sbin \
    /opt/homebrew/sbin /opt/homebrew/opt/postgresql@*/bin \
    /usr/local/sbin /usr/local/opt/postgresql@*/bin; do
    PATH=$PATH:$directory
done

has() {
    case $1 in
    # Debian ships Python without the part that puts pip in a virtual environment.
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

missing='' debian='' homebrew=''
for program in "$@"; do
    if has "$program" || { [ "$program" = redis-server ] && has valkey-server; }; then
        continue
    fi
    case $program in
    redis-server) package=redis-server formula=redis ;;
    rabbitmq-server) package=rabbitmq-server formula=rabbitmq ;;
    initdb) package=postgresql formula=postgresql@18 ;;
    python3-venv) package=python3-venv formula=python ;;
    promtool) package=prometheus formula=prometheus ;;
    npm) package=npm formula=node ;;
    ps) package=procps formula='' ;;
    *) package=$program formula=$program ;;
    esac
    missing="$missing $program" debian="$debian $package" homebrew="$homebrew${formula:+ $formula}"
done
[ -n "$missing" ] || exit 0

echo "Missing:$missing" >&2
if has apt-get && [ "$(uname)" = Linux ]; then
    # shellcheck disable=SC2086 # one word per package
    set -- "$(dirname "$0")/install-debian.sh" $debian
    if [ "$(id -u)" = 0 ]; then
        exec "$@"
    fi
    # sudo may ask for a password only where somebody can type one.
    if has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; then
        exec sudo "$@"
    fi
fi

cat >&2 <<EOF
Install them, then try again.

  Debian, Ubuntu:  sudo apt-get update && sudo apt-get install --no-install-recommends$debian
  macOS:           brew install$homebrew

The servers need not be running: private ones are started. With micromamba, SERVERS=conda installs
Redis, RabbitMQ and Postgres without root.
EOF
exit 1
