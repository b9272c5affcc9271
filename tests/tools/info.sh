#!/usr/bin/env bash
# dverbs info, inside a run that has the profiles efa:max_sge_rd=4, mlx5 and mlx5-roce.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/expect.sh"

report=$("$DVERBS" info --json)
expect_json "$report" '.[0] | keys == ["devices", "host", "version"] and .version == 1 and
	(.host | keys == ["efa", "mlx5"]) and all(.devices[]; keys == ["dverbs", "dvlink", "firmware", "limits",
		"link_layer", "name", "nic", "operations", "part_id", "port_state", "provider", "why"])'
expect_json "$report" '.[0].devices | sort_by(.name) |
	map([.name, .nic, .link_layer, .dverbs, (.provider | sub(".*/"; "")), .operations[-1]]) == [
		["efa_0", "efa", "unspecified", true, "libefa.so.1", "read"],
		["mlx5_0", "mlx5", "InfiniBand", true, "libmlx5.so.1", "atomic"],
		["mlx5_1", "mlx5", "Ethernet", true, "libmlx5.so.1", "atomic"]] and
	.[0].limits.max_sge_rd == {device: 4, format: 1, effective: 1} and
	.[1].limits.max_recv_sge.format == null'
expect_json "$("$DVERBS" run --provider stock -- "$DVERBS" info --json)" \
	'.[0].devices | length == 3 and all((.dverbs | not) and (.why | test("--provider stock")))'
expect 0 'max_sge_rd +4 +1 +1' info
expect 0 'because +dverbs run chose' info
prints 'because +LD_PRELOAD names' env -u DVERBS_PRELOADED "$DVERBS" info
expect 0 'operations +send$' run --sim efa0 -- "$DVERBS" info
expect 0 '^efa_0: cannot be opened: ' run --sim efa --fault command=1 -- "$DVERBS" info
expect 2 '^usage' info --jsn
expect 2 '^usage' info efa_0
