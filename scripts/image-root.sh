#!/bin/sh
# Usage: image-root.sh PROGRAMS ROOT
#
# Lays out the image's files in ROOT: the three programs from the directory PROGRAMS, and what they
# need of this Debian system. There is no shell and no package manager.
set -eu
programs=$1 root=$2
umask 022

mkdir -p "$root/usr/local/bin" "$root/etc"
for program in like-api counter-consumer likectl; do
    install --strip "$programs/$program" "$root/usr/local/bin"
done

libraries=$(ldd "$root"/usr/local/bin/* | grep --only-matching '/.* (' | tr -d '(' | sort -u)
for file in $libraries /etc/ssl/certs/ca-certificates.crt; do
    install -D "$file" "$root$file"
done
for package in libc6 libgcc-s1 ca-certificates; do
    install -D --mode 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
    # Where vulnerability scanners look in an image that has no dpkg.
    mkdir -p "$root/var/lib/dpkg/status.d"
    dpkg-query --status $package >"$root/var/lib/dpkg/status.d/$package"
done
install --mode 644 /etc/os-release "$root/etc"
install -D --mode 644 "$(dirname "$0")/../LICENSE" "$root/usr/share/doc/likes/copyright"

echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
echo 'likes:x:65532:65532::/:' >"$root/etc/passwd"
echo 'likes:x:65532:' >"$root/etc/group"
