#!/usr/bin/env bash
# usage: make_root.sh ROOT
# Bootstraps this machine's release from its own mirror, with the distro's RDMA stack. Needs root.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $release" 'Component: main' | sed -n 1p)
[[ $mirror ]] || fail "apt knows of no mirror for '$release'; run apt-get update"

mkdir -p "$1/etc/dpkg/dpkg.cfg.d"
echo force-unsafe-io >"$1/etc/dpkg/dpkg.cfg.d/no-sync"
quietly unshare --mount debootstrap --variant=minbase \
	--include=ibverbs-providers,ibverbs-utils,libfabric-bin,libibverbs-dev,libjansson4,gcc,libc6-dev,pkgconf \
	"$release" "$1" "$mirror"
