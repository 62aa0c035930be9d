#!/bin/sh
# make.sh TUTTI NAME keeps a state folder written by the program TUTTI, with what that program reports of it.
set -eu
here=$(cd "$(dirname "$0")" && pwd) program=$(realpath "$1") work=/tmp/tutti-fixture
out=$here/$2
mkdir "$out" "$work"
trap 'rm -rf "$work"' EXIT
cp -R "$here/project" "$here/catalog" "$work"
cd "$work/project"

# Nothing of this machine may get into the state.
tutti() { env -i PATH=/usr/bin:/bin HOME=$work TUTTI_HOME=$work/home DOCKER_HOST=unix://$work/none VERSION="${version:-2}" "$program" "$@"; }

version=1
tutti up -d
version=2
tutti up -d
tutti stop
tutti catalog add team "$work/catalog"
tutti install notes --yes
tutti -p notes stop
for question in 'history --json' 'logs --timestamps' 'port web http' 'catalog answers notes --show-values --json'; do
  # shellcheck disable=SC2086 # a question is several words
  { echo "$question"; tutti $question; } >"$out/${question%% *}.answer"
done
tutti daemon stop
tar -czf "$out/home.tar.gz" -C "$work/home" --owner 0 --group 0 --numeric-owner --exclude '*.sock' --exclude '*.lock' .
