/* SPDX-License-Identifier: BSD-2-Clause */
#include "transcript.h"

#include <arpa/inet.h>
#include <infiniband/ib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	FIRST_FREE_PORT = 32768,
};

void say(const char *step, int error)
{
	const char *name = error ? strerrorname_np(error) : "ok";

	if (name)
		printf("%s: %s\n", step, name);
	else
		printf("%s: errno %d\n", step, error);
}

static void put_gid(const char *name, const void *gid)
{
	char text[INET6_ADDRSTRLEN];

	printf(" %s %s", name, inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

static void put_port(uint16_t port)
{
	if (port >= FIRST_FREE_PORT)
		printf(" port chosen");
	else
		printf(" port %u", port);
}

static void put_address(const char *name, const void *bytes)
{
	const union address *address = bytes;
	const struct sockaddr_ib *ib = bytes;

	if (address->any.ss_family == AF_IB) {
		put_gid(name, &ib->sib_addr);
		printf(" space %#jx", (uintmax_t)be64toh(ib->sib_sid) >> 16);
		put_port(be64toh(ib->sib_sid));
		return;
	}
	if (address->any.ss_family == AF_INET)
		printf(" %s %s", name, inet_ntoa(address->v4.sin_addr));
	else if (address->any.ss_family == AF_INET6)
		put_gid(name, &address->v6.sin6_addr);
	else
		printf(" %s none", name);
	put_port(ntohs(address->v4.sin_port));
}

static void put_ah(const struct ib_uverbs_ah_attr *ah)
{
	put_gid("to", ah->grh.dgid);
	printf(" global %u port %u sl %u tclass %u hops %u", ah->is_global, ah->port_num, ah->sl,
	       ah->grh.traffic_class, ah->grh.hop_limit);
}

static struct ucma_abi_event_resp start_event(const char *who, int channel)
{
	struct ucma_abi_event_resp event = next_event(channel);

	printf("%s gets %s: uid %ju status %d", who,
	       rdma_event_str(event.event) + strlen("RDMA_CM_EVENT_"), (uintmax_t)event.uid,
	       (int)event.status);
	return event;
}

struct ucma_abi_event_resp say_event(const char *who, int channel)
{
	struct ucma_abi_event_resp event = start_event(who, channel);
	const struct ucma_abi_conn_param *param = &event.param.conn;

	if (param->private_data_len)
		printf(" data %u '%.16s' qp %u serves %u reads %u flow %u retries %u rnr %u srq %u "
		       "ece %#x %#x",
		       param->private_data_len, (const char *)param->private_data, param->qp_num,
		       param->responder_resources, param->initiator_depth, param->flow_control,
		       param->retry_count, param->rnr_retry_count, param->srq, event.ece.vendor_id,
		       event.ece.attr_mod);
	putchar('\n');
	return event;
}

struct ucma_abi_event_resp say_ud_event(const char *who, int channel)
{
	struct ucma_abi_event_resp event = start_event(who, channel);
	const struct ucma_abi_ud_param *param = &event.param.ud;

	printf(" data %u '%.16s' qp %#x qkey %#x", param->private_data_len,
	       (const char *)param->private_data, param->qp_num, param->qkey);
	if (param->qp_num)
		put_ah(&param->ah_attr);
	putchar('\n');
	return event;
}

void say_readable(const char *who, int channel)
{
	if (!getenv("DVERBS_SIM_PID"))
		usleep(500000);
	printf("%s has %s event\n", who, has_event(channel) ? "an" : "no");
}

static void put_qp_attr(const struct ib_uverbs_qp_attr *attr)
{
	printf(" state %u mask %#x", attr->qp_state, attr->qp_attr_mask);
	if (attr->qp_attr_mask & IBV_QP_PORT)
		printf(" port %u pkey %u access %#x qkey %#x", attr->port_num, attr->pkey_index,
		       attr->qp_access_flags, attr->qkey);
	if (attr->qp_attr_mask & IBV_QP_AV) {
		printf(" mtu %u qp %u serves %u rnr timer %u", attr->path_mtu, attr->dest_qp_num,
		       attr->max_dest_rd_atomic, attr->min_rnr_timer);
		put_ah(&attr->ah_attr);
	}
	if (attr->qp_attr_mask & IBV_QP_SQ_PSN)
		printf(" reads %u retries %u rnr %u timeout %u", attr->max_rd_atomic,
		       attr->retry_cnt, attr->rnr_retry, attr->timeout);
}

void say_qp_attrs(const char *who, struct id id)
{
	for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ib_uverbs_qp_attr attr = { 0 };
		int error = qp_attr(id, state, &attr);

		printf("%s's QP for state %d:", who, state);
		if (error)
			printf(" %s", strerrorname_np(error));
		else
			put_qp_attr(&attr);
		putchar('\n');
	}
}

static void say_addresses(const char *who, struct id id, uint32_t option)
{
	struct ucma_abi_query_addr_resp reply = { 0 };
	int error = COMMAND(id.channel, QUERY, query, sizeof(reply), .response = (uintptr_t)&reply,
			    .id = id.number, .option = option);

	printf("%s's %s: errno %d device %d port %u sizes %u %u", who,
	       option == UCMA_QUERY_GID ? "GIDs" : "addresses", error, reply.node_guid != 0,
	       reply.port_num, reply.src_size, reply.dst_size);
	put_address("from", &reply.src_addr);
	put_address("to", &reply.dst_addr);
	putchar('\n');
}

static void say_path(const char *who, struct id id)
{
	struct {
		uint32_t count, reserved;
		struct ibv_path_data data;
	} reply = { 0 };
	const struct ibv_path_record *path = &reply.data.path;
	int error = COMMAND(id.channel, QUERY, query, sizeof(reply), .response = (uintptr_t)&reply,
			    .id = id.number, .option = UCMA_QUERY_PATH);

	printf("%s's paths: errno %d count %u", who, error, reply.count);
	if (reply.count) {
		put_gid("from", &path->sgid);
		put_gid("to", &path->dgid);
		printf(" flags %#x pkey %#x mtu %#x tclass %u reversible %#x lifetime %#x",
		       reply.data.flags, ntohs(path->pkey), path->mtu, path->tclass,
		       path->reversible_numpath, path->packetlifetime);
	}
	putchar('\n');
}

void say_queries(const char *who, struct id id)
{
	struct ucma_abi_query_route_resp reply = { 0 };
	int error = COMMAND(id.channel, QUERY_ROUTE, query, sizeof(reply),
			    .response = (uintptr_t)&reply, .id = id.number);

	printf("%s's route: errno %d paths %u port %u pkey %#x", who, error, reply.num_paths,
	       reply.port_num, ntohs(reply.ib_route[0].pkey));
	put_address("from", &reply.src_addr);
	put_gid("GID", reply.ib_route[0].sgid);
	putchar('\n');
	say_addresses(who, id, UCMA_QUERY_ADDR);
	say_addresses(who, id, UCMA_QUERY_GID);
	say_path(who, id);
}

void say_events_read(const char *who, struct id id)
{
	uint32_t count = 0;
	int error = destroy_id(id, &count);

	printf("destroying %s: errno %d, %u events were read\n", who, error, count);
}
