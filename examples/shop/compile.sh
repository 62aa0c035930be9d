#!/bin/sh
# Compiles the shop's programs for their images. Set GOARCH if the cluster's nodes differ from this machine,
# and GOFLAGS=-trimpath for programs that come out the same in every checkout.
set -eu
cd "$(dirname "$0")"
for name in api billing mail; do
  CGO_ENABLED=0 GOOS=linux go build -buildvcs=false -ldflags=-s -o "bin/$name/program" "./$name"
done
