#!/bin/sh
# Provides a folder that lasts until `tutti down -v`.
set -eu
read -r request
# A stack's name and the options' schema allow only plain words, so sed will do for this JSON.
field() { printf '%s\n' "$request" | sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"; }
folder=${PWD%/}/data/$(field stack)-$(field purpose)

if [ "$(field action)" = down ]; then
  rm -rf "$folder"
  rmdir data 2>/dev/null || true # another stack may have its own there
  exit
fi
echo "making $folder"
mkdir -p "$folder"
printf 'tutti.result: {"path": "%s"}\n' "$(printf %s "$folder" | sed 's/["\\]/\\&/g')"
