/* SPDX-License-Identifier: BSD-2-Clause */
#include "defaults.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void open_window(struct window *window, int node, uint8_t *bytes, size_t len)
{
	ok(dvl_register(EP(node), bytes, len, OPEN_TO_PEERS, &window->region));
	dvl_get_key(window->region, &window->key);
	window->remote = (struct dvl_remote){ (uintptr_t)bytes, len, &window->key };
}

int put_all(int node, dvl_peer peer, uint8_t *bytes, const struct window *to, struct op *op,
	    uint64_t signal)
{
	const struct dvl_local from = { bytes, to->remote.len, NULL };

	return dvl_put(EP(node), peer, &(struct dvl_transfer){ &from, 1, &to->remote, 1 }, op,
		       OPTIONS(.flags = signal ? DVL_SIGNAL : 0, .signal = signal));
}

void *shared_bytes(size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	expect(bytes != MAP_FAILED);
	return bytes;
}

static struct dvl_address parent;

const struct dvl_address *parents_address(void)
{
	return &parent;
}

pid_t start_child(void (*body)(void))
{
	dvl_peer peer;
	pid_t child;

	dvl_get_address(EP(0), &parent);
	child = check_fork();
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	memset(nodes, 0, sizeof(nodes));
	EP(0) = node_open(0, (struct dvl_attr){ 0 });
	ok(dvl_insert(EP(0), &parent, &peer));
	body();
	_exit(0);
}

void await_child(pid_t child)
{
	int status;

	pump_until(waitpid(child, &status, WNOHANG) == child);
	ck_assert_int_eq(status, 0);
}

void outlast_a_probe(void)
{
	for (int ms = 0; ms < 1200; ms += 10) {
		usleep(10000);
		for (int i = 0; i < 40; i++)
			pump();
	}
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("dvlink by default");

	if (getenv("LINK_RAIL_FAULTS")) {
		add_rail_tests(suite);
		return suite;
	}
	add_ending_tests(suite);
	add_fairness_tests(suite);
	add_registration_tests(suite);
	add_process_tests(suite);
	add_bystander_tests(suite);
	return suite;
}
