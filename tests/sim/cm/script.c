/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One script of rdma_cm commands, for a host whose RoCE port has 192.0.2.1. kernel.txt holds what
 * Linux answers, and the simulator must answer the same.
 */
#include "transcript.h"

#include <fcntl.h>
#include <infiniband/ib.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	PORT = 7000,
	CALLER_UID = 1,
	ACCEPTED_UID = 2,
	NO_ID = 99999,
};

static int server, client;
static struct id listener, caller, accepted;
static const void *unreadable;
static const int yes = 1, no = 0;

static int raw_write(uint32_t command, uint16_t in, uint16_t out, size_t length)
{
	struct {
		struct ucma_abi_cmd_hdr header;
		char body[512];
	} request = { { command, in, out }, "" };

	return write(client, &request, length) < 0 ? errno : 0;
}

/* There is no id yet, so a body of zeroes names none. */
static void malformed_commands(void)
{
	say("half a header", raw_write(UCMA_CMD_CREATE_ID, 0, 0, 4));
	say("an unknown command", raw_write(1000, 8, 8, 16));
	say("a body longer than the write", raw_write(UCMA_CMD_LISTEN, 9, 0, 16));
	say("a command at a bad address", write(client, unreadable, 8) < 0 ? errno : 0);
	fcntl(client, F_SETFL, O_NONBLOCK);
	for (uint32_t command = 0; command <= UCMA_CMD_JOIN_MCAST; command++) {
		printf("command %u with zeroes: %s", command,
		       strerrorname_np(raw_write(command, 512, 512, 520)));
		printf(", without room: %s", strerrorname_np(raw_write(command, 512, 0, 520)));
		printf(", without body: %s\n", strerrorname_np(raw_write(command, 0, 512, 8)));
	}
	say("a reply to a bad address",
	    COMMAND(client, CREATE_ID, create_id, 4, .response = 8, .ps = RDMA_PS_TCP));
}

static void wrong_ids_and_states(void)
{
	struct id id = create_id(client, RDMA_PS_TCP, CALLER_UID);
	struct ib_uverbs_qp_attr attr;
	uint32_t number;

	say("an unknown id", disconnect((struct id){ client, NO_ID }));
	say("another channel's id", bind_id((struct id){ server, id.number }, FIRST_IP, 0));
	say("destroying it there", destroy_id((struct id){ server, id.number }, NULL));
	say("an unknown query", COMMAND(client, QUERY, query, 512, .id = id.number, .option = 9));
	say("a query without room", COMMAND(client, QUERY, query, 8, .id = id.number));
	say("an unknown QP state", qp_attr(id, IBV_QPS_ERR + 1, &attr));
	for (int bound = 0; bound < 2; bound++) {
		say_queries("an id", id);
		say_qp_attrs("an id", id);
		say("resolving a route", resolve_route(id));
		say("connecting", connect_id(id, QP(1)));
		say("accepting", accept_id(id, 1, QP(1)));
		say("rejecting", COMMAND(client, REJECT, reject, 0, .id = id.number));
		say("disconnecting", disconnect(id));
		say("notifying", COMMAND(client, NOTIFY, notify, 0, .id = id.number,
					 .event = IBV_EVENT_COMM_EST));
		say("joining", join_group(id, "239.1.2.3", 1, &number));
		say("binding", bind_id(id, FIRST_IP, PORT));
	}
	say("a peer of another family", resolve_address(id, NULL, "::1", PORT));
	say("a peer that does not answer", resolve_address(id, NULL, "192.0.2.200", PORT));
	say_event("it", client);
	say("another peer", resolve_address(id, NULL, FIRST_IP, PORT));
	say_readable("it", client);
	say("a third", resolve_address(id, NULL, FIRST_IP, PORT));
	say("a route without a timeout",
	    COMMAND(client, RESOLVE_ROUTE, resolve_route, 0, .id = id.number));
	say_events_read("it", id);
	say_readable("its channel", client);
}

static void bind_both(const char *first_ip, const char *second_ip, int option, int second_space)
{
	struct id first = create_id(client, RDMA_PS_TCP, 1);
	struct id second = create_id(client, second_space, 2);

	printf("%s, then %s in space %#x with option %d\n", first_ip, second_ip, second_space,
	       option);
	if (option) {
		set_option(first, RDMA_OPTION_ID, option, &yes, sizeof(yes));
		set_option(second, RDMA_OPTION_ID, option, &yes, sizeof(yes));
	}
	say("  first", bind_id(first, first_ip, PORT));
	say("  second", bind_id(second, second_ip, PORT));
	say("  first listens", COMMAND(client, LISTEN, listen, 0, .id = first.number));
	destroy_id(first, NULL);
	destroy_id(second, NULL);
}

static void ports(void)
{
	struct id id = create_id(client, RDMA_PS_IB, 1);
	union {
		struct sockaddr_storage any;
		struct sockaddr_ib ib;
	} gid = { .ib = { .sib_family = AF_IB, .sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK) } };

	bind_both(FIRST_IP, FIRST_IP, 0, RDMA_PS_TCP);
	bind_both(FIRST_IP, FIRST_IP, 0, RDMA_PS_UDP);
	bind_both(FIRST_IP, FIRST_IP, RDMA_OPTION_ID_REUSEADDR, RDMA_PS_TCP);
	bind_both("0.0.0.0", FIRST_IP, 0, RDMA_PS_TCP);
	bind_both(FIRST_IP, "127.0.0.1", 0, RDMA_PS_TCP);
	bind_both("0.0.0.0", "::", 0, RDMA_PS_TCP);
	bind_both("0.0.0.0", "::", RDMA_OPTION_ID_AFONLY, RDMA_PS_TCP);
	say("an address of nobody's", bind_id(id, "192.0.2.200", 0));
	say("link-local without a scope", bind_id(id, "fe80::1", 0));
	say("a wrong size", COMMAND(client, BIND, bind, 0, .id = id.number, .addr_size = 17,
				    .addr = make_address(FIRST_IP, 0).any));
	for (int known = 0; known < 2; known++) {
		gid.ib.sib_sid = htobe64(known ? RDMA_IB_IP_PS_TCP : UINT64_C(5) << 16);
		say(known ? "AF_IB" : "AF_IB in an unknown space",
		    COMMAND(client, BIND, bind, 0, .id = id.number, .addr_size = sizeof(gid.ib),
			    .addr = gid.any));
	}
	say_queries("it", id);
	destroy_id(id, NULL);
	id = create_id(client, RDMA_PS_TCP, 1);
	say("listening unbound", COMMAND(client, LISTEN, listen, 0, .id = id.number));
	say("listening again", COMMAND(client, LISTEN, listen, 0, .id = id.number));
	say_queries("it", id);
	destroy_id(id, NULL);
}

static void options(void)
{
	struct id id = create_id(client, RDMA_PS_UDP, 1);
	struct ibv_path_data paths[2] = { 0 };
	uint8_t byte = 14;

	say("an unknown level", set_option(id, 7, 0, &byte, 1));
	say("an unknown option", set_option(id, RDMA_OPTION_ID, 77, &byte, 1));
	say("a value at a bad address", set_option(id, RDMA_OPTION_ID, 0, unreadable, 1));
	say("a huge value", set_option(id, RDMA_OPTION_ID, 0, &byte, 1 << 30));
	say("a wide TOS", set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &yes, sizeof(yes)));
	say("a narrow switch", set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &byte, 1));
	say("a timeout for UD",
	    set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &byte, 1));
	say("the old way to resolve",
	    COMMAND(client, RESOLVE_IP, resolve_ip, 0, .id = id.number, .timeout_ms = 1000,
		    .dst_addr = make_address(FIRST_IP, PORT).v6));
	say_event("it", client);
	say("AFONLY too late", set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &yes, 4));
	say("REUSEADDR off too late",
	    set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &no, 4));
	say("no primary path",
	    set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, paths, sizeof(paths)));
	paths[1] = (struct ibv_path_data){
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = { .pkey = 0xffff, .mtu = 0x83, .tclass = 8, .packetlifetime = 0x85 },
	};
	say("part of a path", set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, paths, 100));
	say("a path", set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, paths, sizeof(paths)));
	say_event("it", client);
	destroy_id(id, NULL);
}

/* Linux takes a QP number that is still in use for a stale connection, so each is new. */
static struct ucma_abi_conn_param offer(const char *text, uint8_t length)
{
	static uint32_t qp = 100;
	struct ucma_abi_conn_param param = QP(qp++);

	strncpy((char *)param.private_data, text, sizeof(param.private_data) - 1);
	param.private_data_len = length;
	return param;
}

static void prepare_caller(enum rdma_port_space space, uint16_t port)
{
	caller = create_id(client, space, CALLER_UID);
	find_route(caller, NULL, FIRST_IP, port);
}

static void request(void)
{
	prepare_caller(RDMA_PS_TCP, PORT);
	connect_id(caller, offer("", 0));
	accepted = (struct id){ server, expect_event(server, RDMA_CM_EVENT_CONNECT_REQUEST, 0).id };
}

static void reply(void)
{
	request();
	accept_id(accepted, ACCEPTED_UID, offer("", 0));
	expect_event(client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
}

static void destroy_both(void)
{
	destroy_id(caller, NULL);
	destroy_id(accepted, NULL);
}

static void call_with_everything(void)
{
	struct ucma_abi_conn_param param = offer("hello", 56);
	uint8_t tos = 40, timeout = 18; /* a shorter one would show the device's own delay */

	caller = create_id(client, RDMA_PS_TCP, CALLER_UID);
	say("TOS", set_option(caller, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1));
	say("timeout", set_option(caller, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
	find_route(caller, NULL, FIRST_IP, PORT);
	say_queries("the caller", caller);
	say("too much data", connect_id(caller, offer("", 57)));
	say("no parameters", connect_id(caller, (struct ucma_abi_conn_param){ 0 }));
	param.initiator_depth = 3;
	param.retry_count = 20;
	param.rnr_retry_count = 5;
	param.flow_control = 3;
	param.srq = 2;
	say("connecting", COMMAND(client, CONNECT, connect, 0, .id = caller.number,
				  .conn_param = param, .ece = { 0xff0002c9, 0x12345678 }));
	accepted = (struct id){ server, say_event("the listener", server).id };
	say_qp_attrs("the caller", caller);
	say_queries("the new id", accepted);
	say_qp_attrs("the new id", accepted);
}

static void a_whole_connection(void)
{
	struct ucma_abi_conn_param param = offer("welcome", 196);
	struct ib_uverbs_qp_attr receiving, sending;

	listener = start_listener(server, RDMA_PS_TCP, PORT, 0);
	call_with_everything();
	param.responder_resources = 2;
	param.initiator_depth = 1;
	param.retry_count = 4;
	param.rnr_retry_count = 6;
	say("accepting", COMMAND(server, ACCEPT, accept, 0, .id = accepted.number,
				 .uid = ACCEPTED_UID, .conn_param = param, .ece = { 0x15b3, 7 }));
	say_event("the caller", client);
	say_readable("the server", server);
	say_qp_attrs("the caller", caller);
	say_qp_attrs("the new id", accepted);
	qp_attr(caller, IBV_QPS_RTR, &receiving);
	qp_attr(accepted, IBV_QPS_RTS, &sending);
	printf("the PSNs agree: %d\n", (receiving.rq_psn & 0xffffff) == sending.sq_psn);
	say("establishing", establish(caller));
	say_event("the server", server);
	say("establishing again", establish(caller));
	say("notifying",
	    COMMAND(server, NOTIFY, notify, 0, .id = accepted.number, .event = IBV_EVENT_COMM_EST));
	say("rejecting", COMMAND(server, REJECT, reject, 0, .id = accepted.number));
	say("disconnecting", disconnect(caller));
	say_event("the server", server);
	say_readable("the caller", client);
	say_qp_attrs("the caller", caller);
	say("disconnecting too", disconnect(accepted));
	say_event("the caller", client);
	say_event("the caller", client);
	say_event("the server", server);
	say("disconnecting again", disconnect(caller));
	say_events_read("the caller", caller);
	say_events_read("the new id", accepted);
}

static int reject(uint8_t reason, uint8_t length)
{
	return COMMAND(server, REJECT, reject, 0, .id = accepted.number, .reason = reason,
		       .private_data = "sorry", .private_data_len = length);
}

static void refusals(void)
{
	prepare_caller(RDMA_PS_TCP, PORT + 1);
	say("calling nobody", connect_id(caller, offer("", 0)));
	say_event("the caller", client);
	say("calling again", connect_id(caller, offer("", 0)));
	destroy_id(caller, NULL);
	for (uint8_t reason = 0; reason <= 35; reason += 35) {
		request();
		say("an unknown reason", reject(1, 0));
		say("too much data", reject(reason, 149));
		say("rejecting", reject(reason, 148));
		say_event("the caller", client);
		destroy_both();
	}
	request();
	say("accepting with too much data", accept_id(accepted, ACCEPTED_UID, offer("", 197)));
	say_event("the caller", client);
	destroy_both();
	reply();
	say("the caller rejects", COMMAND(client, REJECT, reject, 0, .id = caller.number));
	say_event("the server", server);
	destroy_both();
}

static void ids_that_go_early(void)
{
	request();
	say_events_read("an id that has not accepted", accepted);
	say_event("the caller", client);
	destroy_id(caller, NULL);
	request();
	say_events_read("a caller that has no reply", caller);
	say_readable("the server", server);
	say("accepting", accept_id(accepted, ACCEPTED_UID, offer("", 0)));
	destroy_id(accepted, NULL);
	reply();
	say_events_read("a caller that has the reply", caller);
	say_event("the server", server);
	destroy_id(accepted, NULL);
	reply();
	say("data came first",
	    COMMAND(server, NOTIFY, notify, 0, .id = accepted.number, .event = IBV_EVENT_COMM_EST));
	say_event("the server", server);
	say("establishing", establish(caller));
	say_readable("the server", server);
	close(client);
	client = open_channel();
	say_event("when the caller's channel closes, the server", server);
	destroy_id(accepted, NULL);
	prepare_caller(RDMA_PS_TCP, PORT);
	connect_id(caller, offer("", 0));
	say_readable("the server", server);
	say_events_read("a listener with an unread request", listener);
	say_readable("the server", server);
	say_event("the caller", client);
	destroy_id(caller, NULL);
}

static void migration(void)
{
	struct id id = create_id(client, RDMA_PS_TCP, CALLER_UID);
	uint32_t count = 0;

	resolve_address(id, NULL, FIRST_IP, PORT);
	next_event(client);
	resolve_route(id);
	say_readable("the old channel", client);
	for (int i = 0; i < 4; i++) {
		const int from[] = { 999, STDOUT_FILENO, server, client };
		const char *const steps[] = { "from no file", "from another kind of file",
					      "from the wrong channel", "migrating" };

		say(steps[i],
		    COMMAND(server, MIGRATE_ID, migrate_id, sizeof(count),
			    .response = (uintptr_t)&count, .id = id.number, .fd = from[i]));
	}
	printf("%u events were read\n", count);
	say_readable("the old channel", client);
	say_event("the new channel", server);
	say_events_read("it", (struct id){ server, id.number });
}

static void a_listener_that_migrates(void)
{
	const int other = open_channel();
	uint32_t count, number;

	listener = start_listener(server, RDMA_PS_TCP, PORT, 0);
	prepare_caller(RDMA_PS_TCP, PORT);
	say("calling", connect_id(caller, QP(1)));
	say_readable("the old channel", server);
	say("migrating",
	    COMMAND(other, MIGRATE_ID, migrate_id, sizeof(count), .response = (uintptr_t)&count,
		    .id = listener.number, .fd = server));
	number = expect_event(other, RDMA_CM_EVENT_CONNECT_REQUEST, 0).id;
	say("the new id on the new channel", destroy_id((struct id){ other, number }, NULL));
	say("on the old one", destroy_id((struct id){ server, number }, NULL));
	destroy_id(caller, NULL);
	destroy_id((struct id){ other, listener.number }, NULL);
	close(other);
}

static void a_forked_child(void)
{
	struct id id = create_id(client, RDMA_PS_TCP, CALLER_UID);
	int status;

	if (!fork())
		_exit(bind_id(id, FIRST_IP, PORT));
	wait(&status);
	say("binding its parent's id", WEXITSTATUS(status));
	say("the parent binding it", bind_id(id, FIRST_IP, PORT));
	destroy_id(id, NULL);
}

static void datagram_services(void)
{
	listener = start_listener(server, RDMA_PS_UDP, PORT, 0);
	for (int accepts = 0; accepts < 2; accepts++) {
		prepare_caller(RDMA_PS_UDP, PORT);
		say("too much data", connect_id(caller, offer("", 181)));
		say("asking", connect_id(caller, offer("where", 180)));
		accepted = (struct id){ server, say_ud_event("the listener", server).id };
		say_qp_attrs("the new id", accepted);
		say("answering", accepts ? accept_id(accepted, ACCEPTED_UID, offer("here", 136))
					 : reject(0, 136));
		say_ud_event("the caller", client);
		say_readable("the server", server);
		say("disconnecting", disconnect(caller));
		destroy_both();
	}
	say_events_read("the listener", listener);
	prepare_caller(RDMA_PS_UDP, PORT);
	say("asking nobody", connect_id(caller, offer("", 0)));
	say_ud_event("the caller", client);
	destroy_id(caller, NULL);
}

static int leave(int channel, uint32_t join)
{
	uint32_t count = 0;
	int error = COMMAND(channel, LEAVE_MCAST, destroy_id, sizeof(count),
			    .response = (uintptr_t)&count, .id = join);

	printf("%u events were read; ", count);
	return error;
}

static void multicast(void)
{
	struct id id = create_id(client, RDMA_PS_UDP, CALLER_UID);
	uint32_t join = 0;

	bind_id(id, FIRST_IP, 0);
	say("no group", join_group(id, "0.0.0.0", 5, &join));
	say("an IPv6 group", join_group(id, "ff0e::1", 5, &join));
	say("unknown flags",
	    COMMAND(client, JOIN_MCAST, join_mcast, sizeof(join), .response = (uintptr_t)&join,
		    .id = id.number, .addr_size = sizeof(struct sockaddr_in),
		    .addr = make_address("239.1.2.3", 0).any, .join_flags = 2));
	say("joining", join_group(id, "239.1.2.3", 5, &join));
	printf("the event names the join: %d\n", say_ud_event("it", client).id == join);
	say("leaving on another channel", leave(server, join));
	say("leaving", leave(client, join));
	say("leaving again", leave(client, join));
	say("the old way to join", COMMAND(client, JOIN_IP_MCAST, join_ip_mcast, sizeof(join),
					   .response = (uintptr_t)&join, .uid = 6, .id = id.number,
					   .addr = make_address("239.1.2.4", 0).v6));
	say_readable("it", client);
	say("leaving", leave(client, join));
	say_readable("it", client);
	say_events_read("it", id);
}

int main(void)
{
	static const struct {
		const char *title;
		void (*play)(void);
	} parts[] = {
		{ "Malformed commands", malformed_commands },
		{ "Wrong ids and states", wrong_ids_and_states },
		{ "Ports", ports },
		{ "Options", options },
		{ "A whole connection", a_whole_connection },
		{ "Refusals", refusals },
		{ "Ids that go early", ids_that_go_early },
		{ "Migration", migration },
		{ "A listener that migrates", a_listener_that_migrates },
		{ "A forked child", a_forked_child },
		{ "Datagram services", datagram_services },
		{ "Multicast", multicast },
	};

	unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	server = open_channel();
	client = open_channel();
	for (size_t i = 0; i < sizeof(parts) / sizeof(parts[0]); i++) {
		printf("# %s\n", parts[i].title);
		parts[i].play();
	}
	puts("# The end");
	return 0;
}
