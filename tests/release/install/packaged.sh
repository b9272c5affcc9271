#!/usr/bin/env bash
# usage: packaged.sh ROOT PACKAGES [OLD_PACKAGES]
# The life of the .deb and then of the .rpm packages, in a root from make_root.sh. Needs root.
[[ $$ == 1 ]] || exec unshare --net --pid --fork --kill-child --mount-proc="$1/proc" "$0" "$@"
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

root=$(realpath "$1") packages=$2 old_packages=${3:-}
mount -t proc proc /proc
mount -t tmpfs tmpfs "$root/tmp"
mount -t tmpfs tmpfs "$root/dev/shm"

as_admin() {
	env -i PATH=/usr/sbin:/usr/bin chroot "$root" "$@"
}

as_user() {
	env -i PATH=/usr/sbin:/usr/bin chroot --userspec=nobody:nogroup "$root" "$@"
}

# Every name and link, and the contents of the settings and of the distro's RDMA libraries.
snapshot() (
	cd "$root"
	find etc opt usr -printf '%p %m %u %l\n' | sort
	find etc usr/lib/*-linux-gnu/lib{efa,mlx5,ibverbs}.* -type f -exec sha256sum {} + | sort
)

# Takes a NIC, dverbs or stock, and a command. The command gets the simulator, but no word from
# dverbs run on which provider to use.
is_served_by() {
	local log=/tmp/provider.log served=stock

	rm -f "$root$log"
	prints "$1_0" as_user env DVERBS_SIM_PROVIDER_LOG=$log dverbs run --sim "$1" --provider stock \
		-- env -u DVERBS_PROVIDER "${@:3}"
	[[ -s $root$log ]] || fail "no provider served ${*:3}"
	! grep -q /dverbs/ "$root$log" || served=dverbs
	[[ $served == "$2" ]] || fail "$served served ${*:3} on $1"
}

# Takes the providers that programs must get on EFA and on mlx5, whether they link them or not.
host_gives() {
	for program in ibv_devinfo /tmp/linked; do
		is_served_by efa "$1" $program
		is_served_by mlx5 "$2" $program
	done
}

build_linked_program() {
	cp "$checkout/tests/release/install/linked.c" "$root/tmp"
	quietly as_user gcc /tmp/linked.c -o /tmp/linked -Wl,--no-as-needed -lefa -lmlx5 -libverbs
}

use_in_one_job() {
	prints 'mlx5_0' as_user dverbs run --sim efa,mlx5 -- ibv_devinfo
	prints 'because +dverbs run chose' as_user dverbs run --sim efa -- dverbs info
	quietly as_user dverbs run --sim efa,mlx5 -- dverbs check
	prints 'provider: dvlink' as_user dverbs run --sim efa --libfabric -- fi_info
}

# Takes the folder of the examples.
build_examples() {
	# shellcheck disable=SC2016 # the inner shell expands it
	quietly as_user env PKG_CONFIG_PATH=/usr/lib64/pkgconfig sh -ec 'for source in "$0"/*.c; do
		gcc "$source" $(pkg-config --cflags --libs libdverbs libdvlink) \
			-o "/tmp/$(basename "$source" .c)"; done' "$1"
	quietly as_user dverbs run --sim efa -- /tmp/kv_cache
	quietly as_user dverbs run --sim mlx5 -- /tmp/direct_write
}

switch_the_host() {
	local unpreloaded=(dverbs run --sim "efa,mlx5" --provider stock --)

	refuses 'needs root' as_user dverbs enable --yes
	as_admin chown nobody /usr
	refuses 'other users can change /usr;' as_admin dverbs enable --yes
	as_admin chown root /usr
	prints 'efa: .* get dverbs' as_admin dverbs enable --nic efa <<<yes
	host_gives dverbs stock
	prints 'stay with the stock mlx5 provider' as_admin dverbs enable --yes
	host_gives dverbs dverbs
	prints 'because +dverbs enable' as_user "${unpreloaded[@]}" env -u DVERBS_PROVIDER dverbs info
	prints 'dverbs is enabled on efa and enabled on mlx5' as_user dverbs info
	for nic in efa mlx5; do
		is_served_by $nic stock env DVERBS_PROVIDER=stock /tmp/linked
	done
	quietly as_user "${unpreloaded[@]}" dverbs check
	sed -i '/dverbs/s/^/#/' "$root/etc/libibverbs.d/efa.driver"
	echo 'driver mlx5' >>"$root/etc/libibverbs.d/mlx5.driver"
	prints 'partly enabled on efa and partly enabled on mlx5' as_user dverbs info
	sed -i '$d' "$root/etc/libibverbs.d/mlx5.driver"
	quietly as_admin dverbs disable
	host_gives stock stock
}

# Takes the format, and the folder of the examples. A host that was switched stays so, and a program
# that was built against the old dvlink still runs.
upgrade_from_old() {
	"install_$1" "$old_packages"
	build_examples "$2"
	quietly as_admin dverbs enable --yes
	"install_$1" "$packages"
	prints 'dverbs is enabled on efa and enabled on mlx5' as_user dverbs info
	host_gives dverbs dverbs
	use_in_one_job
	quietly as_user dverbs run --sim efa -- /tmp/kv_cache
	# Debian keeps the old soname's package beside the new one.
	[[ $1 != deb ]] || quietly as_user dverbs run --sim mlx5 -- /tmp/direct_write
	"remove_$1"
}

# Takes the format, and the folder of the examples.
live_with() {
	local before installed

	before=$(snapshot)
	"install_$1" "$packages"
	installed=$(snapshot)
	! diff <(echo "$before") <(echo "$installed") | grep '^<' | grep -v etc/ld.so.cache ||
		fail "the .$1 packages replace these files"
	host_gives stock stock
	"$checkout/tests/release/docs/links.sh" "$root/usr/share/doc/dverbs-tools/manual"
	use_in_one_job
	build_examples "$2"
	switch_the_host
	diff <(echo "$installed") <(snapshot) || fail "dverbs disable left a trace"

	quietly as_admin dverbs enable --yes
	"install_$1" "$packages"
	host_gives dverbs dverbs
	"remove_$1"
	diff <(echo "$before") <(snapshot) || fail "removing the .$1 packages left a trace"
	[[ ! $old_packages ]] || upgrade_from_old "$@"
	diff <(echo "$before") <(snapshot) || fail "the upgrade of the .$1 packages left a trace"
	echo "The .$1 packages install, run, switch the host, upgrade and go without trace"
}

# Takes the folder of the packages, as install_rpm does.
install_deb() {
	rm -f "$root"/tmp/*.deb
	find "$1" -name '*.deb' ! -name '*dbgsym*' -exec cp -t "$root/tmp" {} +
	quietly as_admin dpkg --install --recursive /tmp
}

remove_deb() {
	# shellcheck disable=SC2016 # the inner shell expands it
	quietly as_admin sh -c 'dpkg --purge $(dpkg-query -Wf "\${Package} " "*dverbs*" "*dvlink*")'
}

# The root is no RPM distro, so rpm knows nothing of what the packages need.
rpm_in_root() {
	quietly rpm --root "$root" --dbpath /tmp/rpmdb --nodeps "$@"
}

install_rpm() {
	local files

	mapfile -t files < <(find "$1" -name '*.rpm' ! -name '*-debug*' ! -name '*.src.rpm')
	rpm_in_root --upgrade --replacepkgs "${files[@]}"
	as_admin ldconfig # as glibc there does after each transaction
}

remove_rpm() {
	rpm_in_root --erase dverbs-{tools,devel,libfabric,libs,providers}
}

build_linked_program
as_admin ldconfig
live_with deb /usr/share/doc/libdverbs-dev/examples

# What an RPM distro has from the start.
echo /usr/lib64 >"$root/etc/ld.so.conf.d/lib64.conf"
mkdir -p "$root"/usr/{lib64/{cmake,pkgconfig},share/{licenses,bash-completion/completions}}
as_admin ldconfig
live_with rpm /usr/share/doc/dverbs-devel
