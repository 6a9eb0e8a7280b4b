#!/bin/sh
# Usage: install-kubernetes.sh PREFIX
#
# Installs the tools that check deploy/ from conda-forge in PREFIX, which must be theirs alone.
set -eu
prefix=$1

if ! command -v micromamba >/dev/null; then
    echo 'The checks of deploy/ need micromamba: see https://mamba.readthedocs.io/' >&2
    exit 1
fi

rm -rf "$prefix"
micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0 \
    docker-compose=5.5.1
