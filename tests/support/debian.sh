# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# Downloads from other parts of Debian than the installed one, and leaves apt's own lists alone.
# Sourced.

codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT

other_apt() {
	(cd "$downloads" && "$@" -qq -o Dir::Etc::SourceList="$downloads/sources.list" \
		-o Dir::Etc::SourceParts="$downloads/none" -o Dir::State::Lists="$downloads/lists" \
		-o Dir::Cache="$downloads" -o APT::Sandbox::User="$(id -un)")
}

# Takes deb or deb-src, and a release. It is looked for on the mirror that this system uses.
use_debian() {
	mkdir -p "$downloads/lists/partial" "$downloads/none"
	apt-get indextargets --format "$1 \$(REPO_URI) $2 main" 'Label: Debian' "Codename: $codename" |
		sort -u >"$downloads/sources.list"
	[ -s "$downloads/sources.list" ] || { echo "apt knows no Debian; run apt-get update" >&2; exit 1; }
	other_apt apt-get update
}
