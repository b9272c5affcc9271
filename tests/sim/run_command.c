/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs run as a command: options, nesting, signals, named fabrics. */
#include "shell.h"

#define ISOLATED "\"$ISOLATED\" ibv_devinfo"
/* Keeps a fabric running, in the background, until the file `done` exists. */
#define HOLD(options)                                                                       \
	"run " options " -- sh -c 'touch ready; until [ -e done ]; do sleep 0.02; done' & " \
	"until [ -e ready ]; do sleep 0.02; done; "
#define RELEASE "; status=$?; touch done; wait; exit $status"

static const struct {
	const char *line;
	int status;
	const char *text;
} lines[] = {
	{ "run --sim efa -- sh -c 'exit 42'", 42, "" },
	{ "run -- sh -c 'exit 42'", 42, "" },
	{ "run --sim efa -- sh -c 'kill -TERM $$'", 143, "" },
	{ "run --sim efa -- ./absent", 127, "cannot run './absent'" },
	{ "run --sim efa -- /", 126, "cannot run '/'" },
	{ "echo hello | run --sim efa cat", 0, "hello" },
	{ "run --sim efa true <&-", 0, "" },
	{ "run --sim efa --strict --trace trace -- \"$PLAY\" wrong_phase <&- >&- 2>&-; "
	  "grep -c destroy_qp trace; grep -v '^{' trace",
	  1, "3\n" },
	{ "run --sim efa", 2, "needs a command" },
	{ "run --strict -- true", 2, "--strict needs --sim" },
	{ "run --stritc -- true", 2, "--strict " },
	{ "run --provider mine -- true", 2, "dverbs, stock or auto" },
	{ "\"$DVERBS\" rnu", 2, "  run " },
	{ "run --sim eaf -- true", 2, "efa-newest" },
	{ "run --sim efa:max_pq=1 -- true", 2, "max_qp " },
	{ "run --sim efa:help", 0, "(our choice)" },
	{ "run --sim efa:sub_cqs=0 -- true", 2, "from 1 to 16" },
	{ "run --sim efa:max_qp=1x -- true", 2, "max_qp is '1x'" },
	{ "run --sim efa:max_qp -- true", 2, "max_qp is ''" },
	{ "run --sim efa:min_sq_wr=8k -- true", 2, "more than max_sq_wr" },
	{ "run --sim efa --seed -1 -- true", 2, "--seed is '-1'" },
	{ "run --sim efa --seed on -- true", 2, "--seed is 'on'" },
	{ "run --sim efa:max_qp=yes -- true", 2, "max_qp is 'yes'" },
	{ "run --sim efa:read=Off:memlock=9999999999g -- true", 2, "memlock is '9999999999g'" },
	{ "run --sim efa --fault rnr=1e-9 -- true", 2, "one in a million" },
	{ "run --sim efa --fault rnr=0.0157 --trace /dev/stdout -- true | cat", 0,
	  "\"rnr\":0.0157}" },
	{ "run --sim efa --fault lose -- true", 2, "ud-loss" },
	{ "run --sim efa --fault rnr=2 -- true", 2, "from 0 to 1" },
	{ "run --sim efa --fault fatal -- true", 2, "needs a count" },
	{ "run --fault help", 0, "port-down=N" },
	{ "run --sim efa --trace - -- true", 2, "/dev/stdout" },
	{ "ulimit -n 32; run --sim efa -- sh -c 'for i in $(seq 40); do sh -c \"true "
	  "</dev/infiniband/uverbs0; "
	  "until [ -e done ]; do sleep 0.1; done\" 2>/dev/null & done; wait' 2>&1 | "
	  "while read -r line; do echo \"$line\"; touch done; done",
	  0, "raise ulimit -Hn\ndverbs: the simulator ended" },
	{ "run --sim efa --trace no/where -- true", 2, "cannot write the trace to no/where" },
	{ "run --sim ' EFA : Max-QP = 0x20 :\r' --provider ' Stock' -- " ISOLATED
	  " -v | grep -w max_qp:",
	  0, "\t32\n" },
	{ "run --sim efa,mlx5,efa0,mlx5-roce -- " ISOLATED
	  " | sed -n 's/hca_id:.//p' | sort | xargs",
	  0, "efa_0 efa_1 mlx5_0 mlx5_1\n" },
	{ "run --sim efa -- ls /sys/class/infiniband /dev/infiniband", 0, "efa_0" },
	{ "run --sim efa -- cat /sys/devices/virtual/dmi/id/board_asset_tag", 0,
	  "i-00000000000000001" },

	{ "run --sim efa -- \"$DVERBS\" run -- " ISOLATED, 0, "served by dverbs" },
	{ "\"$DVERBS\" run --sim efa -- \"$DVERBS\" run --provider stock -- " ISOLATED, 0,
	  "served by stock" },
	{ "run --sim efa -- \"$DVERBS\" run --sim efa2 -- " ISOLATED, 0, "0xEFA2" },
	{ "run --sim efa -- sh -c 'read -r _ _ _ parent _ </proc/$DVERBS_SIM_PID/stat; "
	  "kill -TERM $parent $DVERBS_SIM_PID; \"$PLAY\" print_batch'",
	  0, "100%" },
	{ "run --sim efa -- sh -c 'kill -STOP $DVERBS_SIM_PID'", 0, "" },
	{ "\"$DVERBS\" run --sim efa --provider stock -- sh -c 'trap \"exit 9\" USR1; kill -USR1 "
	  "$PPID; while :; do sleep 0.02; done'",
	  9, "" },
	{ "run --sim efa -- sh -c 'kill -KILL $PPID; exec sleep 100'; while ls | grep -q dverbs; "
	  "do sleep 0.02; done",
	  0, "" },
	{ "run --sim efa -- \"$PLAY\" simulator_dies", 125, "every call failed" },
	{ "run --sim efa -- \"$PLAY\" simulator_dies_under_a_poller", 125,
	  "the simulator died: Killed" },

	{ "run --fabric lab -- true", 2, "no fabric 'lab' is running" },
	{ "run --fabric ../lab --sim efa -- true", 2, "letters, digits" },
	{ "mkdir -m 755 dverbs-$(id -u)-lab; run --fabric lab --sim efa -- true; status=$?; rmdir "
	  "dverbs-*; exit $status",
	  2, "not a folder of yours alone" },
	{ HOLD("--fabric lab --sim efa2") "run --fabric LAB -- " ISOLATED RELEASE, 0, "0xEFA2" },
	{ HOLD("--fabric lab --sim efa --fault rnr") "run --fabric lab --sim EFA --fault rnr -- "
						     "true" RELEASE,
	  0, "" },
	{ HOLD("--fabric lab --sim efa") "run --fabric lab --sim efa0 -- true" RELEASE, 2,
	  "other options" },
	{ HOLD("--fabric lab --sim efa --strict") "run --fabric lab -- \"$PLAY\" "
						  "long_batch" RELEASE,
	  1, "the run that started 'lab'" },
	{ HOLD("--fabric lab --sim efa") "run --fabric lab -- sh -c 'touch done; while kill -0 "
					 "'$!' 2>/dev/null; do sleep 0.02; done; \"$PLAY\" "
					 "print_batch'",
	  0, "0 1 2 3" },
	{ "for i in 1 2 3 4 5 6 7 8; do run --fabric lab --sim efa -- \"$PLAY\" print_batch & done "
	  "| grep -c 100%",
	  0, "8\n" },
};

START_TEST(a_command_line_ends_as_it_should)
{
	struct outcome outcome = shell("%s", lines[_i].line);

	expect_outcome(&outcome, lines[_i].status, lines[_i].text);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("dverbs run");

	tcase_add_loop_test(shell_case(suite, "command"), a_command_line_ends_as_it_should, 0,
			    TEST_COUNT(lines));
	add_strict_tests(suite);
	add_hint_tests(suite);
	add_fault_tests(suite);
	add_trace_tests(suite);
	return suite;
}
