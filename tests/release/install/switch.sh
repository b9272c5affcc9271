#!/usr/bin/env bash
# usage: switch.sh BUILD LIBDIR
# What dverbs enable and disable do to the files of a scratch root.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

umask 022
root=$scratch/root
drivers=$root/etc/libibverbs.d
ours=/opt/$2/dverbs
dverbs=$root/opt/bin/dverbs

install_build "$1" "$root/opt"
mkdir -p "$drivers" "$root/etc/ld.so.conf.d" "$root/distro"
cp "$(pkg-config --variable libdir libibverbs)"/lib{efa,mlx5}.so.1 "$root/distro"
ln -s libmlx5.so.1 "$root/distro/libmlx5.so"
echo 'include /etc/ld.so.conf.d/*.conf' >"$root/etc/ld.so.conf"
echo /distro >"$root/etc/ld.so.conf.d/distro.conf"
echo 'driver efa' >"$drivers/efa.driver"
printf '# edited\n\n\tdriver  mlx5' >"$drivers/mlx5.driver"
printf 'driver efa\r\ndriver mlx5\r\n' >"$drivers/both.saved"
echo 'driver efa2' >"$drivers/other.driver"
chmod 640 "$drivers/both.saved"
/sbin/ldconfig -X -r "$root"

enable_it() {
	"$dverbs" enable --root "$root" "$@"
}

disable_it() {
	"$dverbs" disable --root "$root" "$@"
}

snapshot() {
	find "$root/etc" -printf '%p %m %l\n' -type f -exec sha256sum {} + | sort
}

is_untouched() {
	diff <(echo "$before") <(snapshot) || fail "the root has changed"
}

# Takes a NIC, and the end of the library's name if that is not .so.1.
loads_first() {
	/sbin/ldconfig -p -r "$root" | sed -n "s/.*lib$1${2:-.so.1} .* => //p" | sed -n 1p
}

asks_first() {
	refuses 'flow steering.*DPDK' enable_it <<<no
	refuses 'pass --yes' enable_it </dev/null
	refuses 'nothing was changed' enable_it <<<'yes but'
	[[ $(enable_it --nic efa 2>&1 </dev/null || true) != *steering* ]] || fail "EFA has no steering to lose"
	is_untouched
}

switches_one_nic() {
	prints '^efa: .* get dverbs' enable_it --nic ' EFA' <<<$' Yes\r'
	prints "^$ours/efa/" loads_first efa
	prints '^/distro/' loads_first mlx5
	prints "^driver $ours/libefa # added by dverbs enable, format 1$" tail -n 1 "$drivers/efa.driver"
	prints 'format 1$' head -n 1 "$root/etc/ld.so.conf.d/00-dverbs-efa.conf"
	prints "^driver $ours/libefa " tail -n 1 "$drivers/both.saved"
	refuses '' grep dverbs "$drivers/mlx5.driver" "$drivers/other.driver"
	prints '^mlx5: dverbs was not enabled' disable_it
	is_untouched
}

switches_both_once() {
	(umask 077 && quietly enable_it --yes)
	prints '^644$' stat -c %a "$root/etc/ld.so.conf.d/00-dverbs-efa.conf"
	quietly enable_it --yes
	prints '^1$' grep -c dverbs "$drivers/mlx5.driver"
	quietly disable_it --nic efa
	prints '^/distro/' loads_first efa
	prints "^$ours/mlx5/" loads_first mlx5
	prints "^$ours/mlx5/" loads_first mlx5 .so
	quietly disable_it
	is_untouched
}

keeps_later_edits() {
	quietly enable_it --yes
	echo '# a note' >>"$drivers/efa.driver"
	quietly disable_it
	diff <(printf 'driver efa\n# a note\n') "$drivers/efa.driver"
	echo 'driver efa' >"$drivers/efa.driver"
	is_untouched
}

removes_what_any_release_added() {
	echo 'driver /old/libefa # added by dverbs enable' >>"$drivers/other.driver"
	quietly enable_it --yes
	refuses '' grep dverbs "$drivers/other.driver"
	quietly disable_it
	echo 'driver /old/libefa # added by dverbs enable, format 2' >>"$drivers/efa.driver"
	prints '^efa: .* get the stock' disable_it
	is_untouched
}

leaves_other_files_whole() {
	printf 'driver efa\n\0rest' >"$drivers/binary"
	{ echo 'driver efa' && seq -f '# %g' 20000; } >"$drivers/long"
	cp "$drivers"/{binary,long} "$scratch"
	quietly enable_it --yes
	quietly disable_it
	cmp {"$drivers","$scratch"}/binary
	cmp {"$drivers","$scratch"}/long
	rm "$drivers"/{binary,long}
}

follows_links_within_the_root() {
	mkdir -p "$root$scratch"
	echo 'driver efa' | tee "$scratch/linked" >"$root$scratch/linked"
	ln -s "$scratch/linked" "$drivers/linked"
	quietly enable_it --yes
	prints dverbs cat "$root$scratch/linked"
	refuses '' grep dverbs "$scratch/linked"
	quietly disable_it
	rm "$drivers/linked"
	is_untouched
}

undoes_a_switch_that_would_not_hold() {
	echo /distro >"$root/etc/ld.so.conf.d/0-earlier.conf"
	refuses 'would still not take our libefa' enable_it --yes
	rm "$root/etc/ld.so.conf.d/0-earlier.conf"
	is_untouched
}

says_when_it_cannot_disable() {
	mkdir "$root/etc/ld.so.conf.d/00-dverbs-efa.conf"
	refuses 'cannot change .*ld.so.conf.d' disable_it
	rmdir "$root/etc/ld.so.conf.d/00-dverbs-efa.conf"
}

refuses_what_is_unfit() {
	refuses "no NIC 'mlx4'" enable_it --yes --nic mlx4
	refuses '^usage' enable_it --yes efa
	refuses 'No such file' "$dverbs" enable --yes --root ''
	refuses 'not a folder' "$dverbs" disable --root "$dverbs"
	refuses 'ibverbs-providers' "$dverbs" enable --yes --root "$root/distro"
	refuses 'only an installed' "$build/bin/dverbs" enable --yes --root "$root"
	refuses 'given twice' enable_it --yes --nic efa --nic mlx5
	mv "$root/opt" "$root/o#t"
	refuses 'take no space, #' "$root/o#t/bin/dverbs" enable --yes --root "$root"
	mv "$root/o#t" "$root/opt"
	for mode in 757 775; do
		chmod $mode "$root/opt"
		refuses 'other users can change' enable_it --yes
	done
	chmod 754 "$root/opt"
	refuses 'other users cannot read' enable_it --yes
	is_untouched
}

build=$1
before=$(snapshot)
asks_first
switches_one_nic
switches_both_once
keeps_later_edits
removes_what_any_release_added
leaves_other_files_whole
follows_links_within_the_root
undoes_a_switch_that_would_not_hold
says_when_it_cannot_disable
refuses_what_is_unfit
