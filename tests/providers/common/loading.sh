#!/usr/bin/env bash
# usage: loading.sh DVERBS FOLDER SYSTEM-LIBDIR
# Which libibverbs and which provider a program gets under dverbs run. FOLDER holds test-opener and
# the plugins of importer.c.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

dverbs=$1 folder=$2 system=$3
ours=$(realpath "$(dirname "$dverbs")/../lib")
unset DVERBS_PROVIDER

# A program that ships an rdma-core, in lib/ on its RUNPATH.
mkdir "$scratch/lib"
cp "$folder/test-opener" "$scratch"
cp "$system"/lib{ibverbs,mlx5}.so.1 "$scratch/lib"
cp "$folder/libimports-query_device.so" "$scratch/lib/libplugin.so"

# Takes a profile, an extended regular expression for the whole output, and a command.
gives() {
	local output

	output=$("$dverbs" run --sim "$1" -- "${@:3}" 2>&1) || fail "${*:3}"$'\n'"$output"
	[[ $output =~ $2 ]] || fail "no '$2' from ${*:3}"$'\n'"$output"
}

opener=$folder/test-opener
by_us="served by $ours/libmlx5.so.1"
by_stock='served by [^ ]*/libmlx5(-rdmav[0-9]+\.so|\.so\.1)'
verbs=libibverbs.so.1

no_rdma_loads_no_libibverbs() {
	refuses '' "$dverbs" run -- grep libibverbs /proc/self/maps
}

a_program_keeps_its_libibverbs() {
	local own="libibverbs is $scratch/lib/+$verbs.$by_us"

	gives mlx5 "$own" "$scratch/test-opener" "$scratch/lib/libmlx5.so.1" list
	gives mlx5 "$own" "$opener" "$scratch/lib/libmlx5.so.1" list
	gives mlx5 "$own" "$opener" "$scratch/lib/$verbs" list
	gives mlx5 "$own" "$scratch/test-opener" libmlx5.so list
	gives mlx5 "libibverbs is /.*$by_us" "$opener" libmlx5.so.1 list
	# The dlopen() of a sanitizer's runtime hides the RUNPATH of its caller, with or without us.
	if ! "$dverbs" run -- printenv LD_PRELOAD | grep -q 'lib[at]san'; then
		gives mlx5 "$own" "$scratch/test-opener" $verbs list
		gives mlx5 "$own" "$scratch/test-opener" $verbs libplugin.so list
	fi
}

every_name_leads_to_the_provider() {
	local name

	for name in {,"$system"/}libmlx5.so{,.1} "$(realpath "$system/libmlx5.so.1")" \
		"$system"/libibverbs/libmlx5-rdmav*.so; do
		gives mlx5 "$ours/libmlx5.so.1 gives 1" "$opener" $verbs list "$name" @mlx5dv_is_supported
	done
	gives mlx5 "$by_us.*gives 1" "$opener" "$system/libmlx5.so" list @mlx5dv_is_supported
	gives efa "$ours/libefa.so.1 gives 0" "$opener" $verbs list libefa.so @efadv_query_device
	refuses 'No such file' "$dverbs" run -- "$opener" /nowhere/libmlx5.so.1
	refuses 'No such file' "$dverbs" run -- "$opener" libmlx5.so.2
}

# As after dverbs enable, where only libibverbs knows of us and the search path may lead to stock.
the_name_for_linkers_needs_no_stand_in() {
	local shim

	# A sanitizer's runtime would have to stay preloaded.
	! "$dverbs" run -- printenv LD_PRELOAD | grep -q 'lib[at]san' || return 0
	shim=$("$dverbs" run --sim mlx5 --provider stock -- printenv LD_PRELOAD)
	gives mlx5 "served by $ours/.*is_supported of $ours/[^ ]* gives 1" \
		env LD_PRELOAD="$shim" LD_LIBRARY_PATH="$system" \
		"$opener" $verbs list libmlx5.so @mlx5dv_is_supported
}

# Python's wheels and other bundles give their copies names of their own.
a_renamed_libibverbs_gets_stock() {
	local renamed=$scratch/libibverbs-a.so

	LC_ALL=C sed 's/libibverbs\.so\.1/libibverbs-a.so/' "$system/$verbs" >"$renamed"
	# shellcheck disable=SC2016 # the inner shell expands it
	gives mlx5 "$by_stock" sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"' "$renamed" \
		"$opener" "$renamed" list
}

# A bundle has no driver files. Its provider registers because the program loads it.
a_bundle_gets_its_own_stock() {
	local bundle=$scratch/bundle name own

	mkdir "$bundle"
	cp "$system/libmlx5.so.1" "$bundle"
	LC_ALL=C sed 's,/libibverbs\.d,/libibverbs.x,' "$system/$verbs" >"$bundle/$verbs"
	own="served by $bundle/libmlx5.so.1"
	gives mlx5 "$own" "$opener" "$bundle/$verbs" "$folder/libimports-create_wq.so" list
	gives mlx5 "$own" env DVERBS_PROVIDER=stock \
		"$opener" "$bundle/$verbs" "$folder/libimports-query_device.so" list
	for name in libmlx5.so{,.1}; do
		gives mlx5 "$own.*is_supported of $bundle/libmlx5.so.1 gives 1" env DVERBS_PROVIDER=stock \
			"$opener" "$bundle/$verbs" "$name" list @mlx5dv_is_supported
	done
}

imports_hand_a_process_over() {
	local call off steering=$folder/libimports-dr_domain_create.so

	for call in dr_domain_create create_flow_matcher create_wq get_vfio_device_list; do
		gives mlx5 "^libibverbs is [^ ]*.$by_stock.mlx5dv_is_supported of $ours/preload/[^ ]* gives 1" \
			"$opener" "$folder/libimports-$call.so" list @mlx5dv_is_supported
	done
	gives mlx5 "is_supported of $system/[^ ]* gives 1" \
		"$opener" "$steering" list "$system/libmlx5.so.1" @mlx5dv_is_supported
	gives mlx5 'libimports-dr_domain_create.so imports mlx5dv_dr_domain_create' \
		env DVERBS_VERBOSE=1 "$opener" "$steering" list
	for off in no ' OFF' False 0; do
		gives mlx5 '^libibverbs is' env DVERBS_VERBOSE="$off" "$opener" "$steering" list
	done
	gives mlx5 "$by_us" "$opener" "$folder/libimports-dek_create.so" list
	gives efa "served by $ours/libefa.so.1" "$opener" "$steering" list
	gives mlx5 "$by_us" env DVERBS_PROVIDER=dverbs "$opener" "$steering" list
	DVERBS_PROVIDER=' DVerbs' gives mlx5 "$by_us" "$opener" "$steering" list
	prints "$by_us" "$dverbs" run --sim mlx5 --provider dverbs -- "$opener" "$steering" list
	DVERBS_PROVIDER=stock gives mlx5 "served by .*-rdmav" "$opener" $verbs list
}

an_unseen_call_names_the_remedy_once() {
	local output

	output=$("$dverbs" run --sim mlx5 -- "$opener" $verbs list libmlx5.so.1 \
		@mlx5dv_dr_domain_create @mlx5dv_dek_create @mlx5dv_get_vfio_device_list 2>&1 >/dev/null)
	[[ $output == 'dverbs: mlx5dv_dr_domain_create needs '*'with DVERBS_PROVIDER=stock' &&
		$output != *$'\n'* ]] || fail "it printed: $output"
}

# Stock refuses a PCI name that means nothing, and in another way than we refuse the call.
vfio_as_the_first_call_reaches_stock() {
	local first=("$opener" libmlx5.so.1 @mlx5dv_get_vfio_device_list) answer

	answer=$("${first[@]}" | grep -o 'gives.*')
	[[ $answer != *'errno 95' ]] || fail "stock $answer"
	gives mlx5 "$answer.*served by [^ ]*${system#/usr}/libmlx5" "${first[@]}" $verbs list
	gives mlx5 "$answer" env DVERBS_PROVIDER=stock "${first[@]}"
	gives mlx5 "$answer" "$opener" "$folder/libimports-get_vfio_device_list.so" "${first[2]}"
	gives mlx5 'needs .*DVERBS_PROVIDER=stock' env DVERBS_PROVIDER=dverbs "${first[@]}"
}

the_users_drivers_stay() {
	IBV_DRIVERS=mine prints "^$ours/libefa:$ours/libmlx5:mine$" \
		"$dverbs" run -- "$dverbs" run -- printenv RDMAV_DRIVERS
	refuses '' "$dverbs" run -- "$dverbs" run --provider stock -- printenv RDMAV_DRIVERS
}

no_rdma_loads_no_libibverbs
a_program_keeps_its_libibverbs
every_name_leads_to_the_provider
the_name_for_linkers_needs_no_stand_in
a_renamed_libibverbs_gets_stock
a_bundle_gets_its_own_stock
imports_hand_a_process_over
an_unseen_call_names_the_remedy_once
vfio_as_the_first_call_reaches_stock
the_users_drivers_stay
