#!/bin/sh
# Usage, from the repository's root: dist.sh PROGRAMS OUTPUT
#
# Packs the three programs from the directory PROGRAMS, the manual and deploy/ into a tarball in the
# directory OUTPUT, and prints its path.
set -eu
programs=$1 output=$2

version=$("$programs/like-api" --version)
name=likes-${version##* }-$(rustc --print host-tuple)
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

mkdir -p "$staging/$name/bin" "$staging/$name/deploy" "$output"
for program in like-api counter-consumer likectl; do
    install -s "$programs/$program" "$staging/$name/bin"
done
cp -R README.md CHANGELOG.md LICENSE .env.example docs "$staging/$name"
cp -R deploy/likes.toml deploy/posts.sql deploy/helm deploy/kubernetes "$staging/$name/deploy"
# A link to what only the source tree has becomes its text.
for page in docs/*.md; do
    sed -E 's#\[([^]]*)\]\(\.\./(crates|examples|deploy/compose)[^)]*\)#\1#g' "$page" >"$staging/$name/$page"
done
tar -czf "$output/$name.tar.gz" -C "$staging" "$name"
echo "$output/$name.tar.gz"
