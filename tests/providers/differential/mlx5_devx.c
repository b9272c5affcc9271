/* SPDX-License-Identifier: BSD-2-Clause */
/* The DEVX calls, and the verbs that stock answers through DEVX, against firmware.h. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/mlx5dv_recent.h>
#include <support/late.h>

#include "driver.h"
#include "firmware.h"

#define LOG(call) log_call(#call ": %d", (int)(call))
#define CREATED(call) log_created(#call, call)

static struct ibv_device *device;
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static uint32_t successes; /* a bit for each of the calls below */
static uint8_t command[64], reply[64];

/* Logs a call that only some capabilities allow, and notes that it has worked. */
#define RARE(call) rare(__COUNTER__, #call, call)

static int rare(int index, const char *call, int result)
{
	log_call("%s: %d", call, result);
	successes |= !result << index;
	return result;
}

static bool is_recent(void)
{
	return stock_release >= 65;
}

static void close_context(void)
{
	REQUIRE(!context ||
		(!ibv_destroy_cq(cq) && !ibv_dealloc_pd(pd) && !ibv_close_device(context)));
}

/* Each context learns other capabilities. */
static void reopen(void)
{
	close_context();
	REQUIRE((context = CREATED(ibv_open_device(device))));
	REQUIRE((pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, 1, NULL, NULL, 0)));
}

static void query_caps(void)
{
	/* Without those for features that we hide, and MASK_HCA_CORE_CLOCK, which is a pointer. */
	const uint64_t asked =
		MLX5DV_CONTEXT_MASK_DC_ODP_CAPS | MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS |
		(is_recent() ? RECENT_MLX5DV_MASK_MAX_DC_RD_ATOM | RECENT_MLX5DV_MASK_OOO_RECV_WRS
			     : 0);
	union {
		struct recent_mlx5dv_context whole;
		struct mlx5dv_context dv;
	} caps = { 0 };
	struct ibv_device_attr_ex attr;

	caps.dv.comp_mask = asked & random_bits();
	LOG(mlx5dv_query_device(context, &caps.dv));
	caps.dv.flags = 0;
	log_bytes("caps", &caps, sizeof(caps.whole));
	LOG(ibv_query_device_ex(context, NULL, &attr));
	if (is_recent())
		log_call("atomic_cap %d", attr.orig_attr.atomic_cap);
	log_bytes("PCI atomics", &attr.pci_atomic_caps, sizeof(attr.pci_atomic_caps));
}

/* Its opcodes are those after which a provider remembers something. */
static void new_command(void)
{
	const uint16_t opcode =
		PICK(0x200, 0x500, 0x900, 0x930, 0x933, 0x936, 0x939, 0x93d, 0xa00, 0xa00, 0xa00);

	for (size_t i = 0; i < sizeof(command); i++)
		command[i] = random_bits();
	command[0] = opcode >> 8;
	command[1] = opcode;
	command[6] = 0;
	command[7] = PICK(0xa, 0x20, 0x24, 0x25, 0x26, 0x31);
	memset(reply, 0, sizeof(reply));
}

#define EXCHANGE command, PICK(40, 64), reply, PICK(16, 64)

static void use_channels(struct mlx5dv_devx_obj *object)
{
	struct mlx5dv_devx_event_channel *channel =
		CREATED(mlx5dv_devx_create_event_channel(context, PICK(0, 1)));
	struct mlx5dv_devx_cmd_comp *replies = CREATED(mlx5dv_devx_create_cmd_comp(context));
	uint16_t events[] = { 0, 4, 0x13, 0x10, 0x11 };
	uint64_t record[10] = { 0 };

	if (channel) {
		LOG(mlx5dv_devx_subscribe_devx_event(channel, one_in(2) ? object : NULL,
						     PICK(2, 8, 10), events, random_bits()));
		LOG(mlx5dv_devx_subscribe_devx_event_fd(channel, PICK(0, 7), object,
							PICK(0, 0x13)));
		LOG(mlx5dv_devx_get_event(channel, (void *)record, sizeof(record)));
		mlx5dv_devx_destroy_event_channel(channel);
	}
	if (replies) {
		LOG(mlx5dv_devx_obj_query_async(object, command, 16, PICK(16, 300), random_bits(),
						replies));
		LOG(mlx5dv_devx_get_async_cmd_comp(replies, (void *)record, sizeof(record)));
		mlx5dv_devx_destroy_cmd_comp(replies);
	}
	log_bytes("record", record, sizeof(record));
}

/* Replaces @object by a copy that has been through export and import. */
#define REIMPORT(kind, object)                                                         \
	do {                                                                           \
		uint64_t exported[8] = { 0 };                                          \
		LOG(LATE(mlx5dv_##kind##_export)(object, exported));                   \
		log_bytes("exported", exported, sizeof(exported));                     \
		LATE(mlx5dv_##kind##_unimport)(object);                                \
		REQUIRE(((object) = LATE(mlx5dv_##kind##_import)(context, exported))); \
	} while (0)

static void use_object(void)
{
	struct recent_mlx5dv_obj exposed = { 0 };
	struct mlx5dv_devx_obj *object;
	uint32_t number = 0;

	new_command();
	LOG(mlx5dv_devx_general_cmd(context, EXCHANGE));
	LOG(mlx5dv_devx_general_cmd(context, command, 1 << 16, reply, 16));
	LOG(mlx5dv_devx_query_eqn(context, PICK(0, 3), &number));
	log_call("EQ %u", number);
	object = CREATED(mlx5dv_devx_obj_create(context, EXCHANGE));
	if (!object)
		return;
	if (is_recent()) {
		REIMPORT(devx_obj, object);
		exposed.devx.in = object;
		exposed.devx.out = &number;
		LOG(mlx5dv_init_obj((void *)&exposed, RECENT_MLX5DV_OBJ_DEVX));
		log_call("handle %u", number);
	}
	LOG(mlx5dv_devx_obj_modify(object, EXCHANGE));
	LOG(mlx5dv_devx_obj_query(object, EXCHANGE));
	log_bytes("reply", reply, sizeof(reply));
	use_channels(object);
	LOG(mlx5dv_devx_obj_destroy(object));
}

/* No kernel sees the address. */
static void use_umem(void)
{
	struct recent_mlx5dv_devx_umem_in in = { (void *)(uintptr_t)random_below(1 << 30),
						 random_below(1 << 20),
						 random_below(16),
						 random_bits(),
						 PICK(0, 0, 1, 1, 2),
						 PICK(-1, 0, 9) };
	struct mlx5dv_devx_umem *umem =
		one_in(2) ? CREATED(mlx5dv_devx_umem_reg(context, in.addr, in.size, in.access))
			  : CREATED(mlx5dv_devx_umem_reg_ex(context, (void *)&in));

	if (!umem)
		return;
	if (is_recent())
		REIMPORT(devx_umem, umem);
	log_call("umem %u", umem->umem_id);
	LOG(mlx5dv_devx_umem_dereg(umem));
}

/* Some stay, so that registers are handed out from several pages and come back in any order. */
static void use_uars(void)
{
	const uint32_t dedicated = is_recent() ? RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED : 0;
	struct mlx5dv_devx_uar *held[7] = { 0 };

	for (int i = 0; i < 20; i++) {
		struct mlx5dv_devx_uar **uar = &held[random_below(TEST_COUNT(held))];

		if (*uar)
			mlx5dv_devx_free_uar(*uar);
		*uar = CREATED(mlx5dv_devx_alloc_uar(context, PICK(0, 1, 2, dedicated, dedicated)));
		if (*uar)
			log_call("page %u, register at %td", (*uar)->page_id,
				 (char *)(*uar)->reg_addr - (char *)(*uar)->base_addr);
	}
	for (size_t i = 0; i < TEST_COUNT(held); i++)
		if (held[i])
			mlx5dv_devx_free_uar(held[i]);
}

static void log_file(const char *call, int file)
{
	log_call("%s: errno %d", call, file < 0 ? errno : 0);
	REQUIRE(file < 0 || !close(file));
}

static void use_device_pages(void)
{
	struct mlx5dv_var *var = CREATED(mlx5dv_alloc_var(context, PICK(0, 0, is_recent(), 2)));
	struct mlx5dv_devx_uar *uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC);
	struct ibv_dm *dm = ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = 64 });
	uint32_t sizes[4];

	if (var) {
		if (is_recent())
			REIMPORT(var, var);
		log_call("VAR %u of %u bytes at %jd", var->page_id, var->length, var->mmap_off);
		mlx5dv_free_var(var);
	}
	if (is_recent()) {
		LATE(_mlx5dv_get_export_sizes)((void *)sizes, sizeof(sizes));
		log_bytes("export sizes", sizes, sizeof(sizes));
	}
	if (is_recent() && uar)
		log_file("export a UAR", LATE(mlx5dv_devx_uar_export_dmabuf_fd)(uar));
	/* The page is a random one, so the simulator then refuses to map it. */
	if (dm)
		CREATED(mlx5dv_dm_map_op_addr(dm, random_bits()));
	REQUIRE(!dm || !ibv_free_dm(dm));
}

static void use_key_and_pacing(void)
{
	struct mlx5dv_mkey_init_attr attr = { pd, PICK(0, 1, 1, 9, is_recent() * 17, 32),
					      PICK(0, 1, 4, 5, 1000) };
	struct mlx5dv_mkey *key = CREATED(mlx5dv_create_mkey(&attr));
	struct mlx5dv_pp *pacing =
		CREATED(mlx5dv_pp_alloc(context, PICK(8, 64), command, PICK(0, 1, 2)));

	if (key) {
		log_call("keys %x and %x, %u entries", key->lkey, key->rkey, attr.max_entries);
		LOG(mlx5dv_destroy_mkey(key));
	}
	if (pacing) {
		log_call("pacing entry %u", pacing->index);
		mlx5dv_pp_free(pacing);
	}
}

/* What is left reserved goes with the context. */
static void reserve_numbers(void)
{
	uint32_t numbers[12] = { 0 };

	for (size_t i = 0; i < TEST_COUNT(numbers); i++) {
		RARE(mlx5dv_reserved_qpn_alloc(context, &numbers[i]));
		log_call("number %u", numbers[i]);
	}
	for (int i = 0; i < 24; i++)
		RARE(mlx5dv_reserved_qpn_dealloc(context,
						 numbers[random_below(TEST_COUNT(numbers))]));
}

static struct ibv_ah_attr own_address(void)
{
	struct ibv_ah_attr address;

	REQUIRE(!path_to_self(context, &address));
	address.is_global |= !one_in(4);
	address.sl = random_below(8);
	address.grh.flow_label = 1;
	REQUIRE(!ibv_query_gid(context, 1, address.grh.sgid_index, &address.grh.dgid));
	return address;
}

static void map_ah(void)
{
	struct ibv_ah_attr address = own_address();
	struct ibv_ah *ah = ibv_create_ah(pd, &address);

	REQUIRE(ah);
	for (int i = 0; i < 2; i++)
		RARE(mlx5dv_map_ah_to_qp(ah, random_below(1 << 24)));
	REQUIRE(!ibv_destroy_ah(ah));
}

static struct mlx5dv_sched_attr sched_attr(struct mlx5dv_sched_node *parent)
{
	return (struct mlx5dv_sched_attr){ one_in(8) ? NULL : parent, PICK(0, 0, 1, 2, 3, 4),
					   random_bits(), random_bits(), one_in(16) };
}

static void schedule(struct ibv_qp *qp)
{
	struct mlx5dv_sched_attr attr = sched_attr(NULL);
	struct mlx5dv_sched_node *root = CREATED(mlx5dv_sched_node_create(context, &attr)), *node;
	struct mlx5dv_sched_leaf *leaf;

	attr = sched_attr(root);
	node = CREATED(mlx5dv_sched_node_create(context, &attr));
	attr = sched_attr(node ?: root);
	leaf = CREATED(mlx5dv_sched_leaf_create(context, &attr));
	attr = sched_attr(root);
	if (node) {
		RARE(mlx5dv_sched_node_modify(node, &attr));
		LOG(mlx5dv_sched_node_destroy(node));
	}
	RARE(mlx5dv_modify_qp_sched_elem(qp, one_in(4) ? NULL : leaf, one_in(2) ? NULL : leaf));
	if (leaf) {
		RARE(mlx5dv_sched_leaf_modify(leaf, &attr));
		LOG(mlx5dv_sched_leaf_destroy(leaf));
	}
	if (root)
		LOG(mlx5dv_sched_node_destroy(root));
}

static struct ibv_qp *new_qp(struct ibv_srq *srq)
{
	const enum ibv_qp_type type = PICK(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
					   IBV_QPT_XRC_SEND, IBV_QPT_DRIVER, IBV_QPT_DRIVER);
	const bool is_dct = type == IBV_QPT_DRIVER && one_in(2);
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = type == IBV_QPT_DRIVER ? MLX5DV_QP_INIT_ATTR_MASK_DC : 0,
		.dc_init_attr.dc_type = is_dct ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI,
	};
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = type,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = is_dct ? srq : NULL,
		.cap = { !is_dct, type <= IBV_QPT_UD, !is_dct, type <= IBV_QPT_UD, 0 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = mlx5dv_create_qp(context, &attr, &dv);

	REQUIRE(qp);
	return qp;
}

/* Only libibverbs' record of the state counts for these calls, so that is all that is set. */
static void use_qp(void)
{
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_qp *qp = new_qp(srq);
	uint8_t ports[2] = { 0 };

	new_command();
	LOG(mlx5dv_devx_cq_query(cq, EXCHANGE));
	LOG(mlx5dv_devx_cq_modify(cq, EXCHANGE));
	LOG(mlx5dv_devx_srq_query(srq, EXCHANGE));
	LOG(mlx5dv_devx_srq_modify(srq, EXCHANGE));
	LOG(mlx5dv_devx_qp_query(qp, EXCHANGE));
	LOG(mlx5dv_devx_qp_modify(qp, EXCHANGE));
	qp->state = PICK(IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_RTS);
	RARE(!ibv_query_qp_data_in_order(qp, IBV_WR_RDMA_WRITE, 0));
	if (!RARE(mlx5dv_query_qp_lag_port(qp, &ports[0], &ports[1])))
		log_bytes("ports", ports, sizeof(ports));
	RARE(mlx5dv_modify_qp_lag_port(qp, PICK(1, 2)));
	RARE(mlx5dv_modify_qp_udp_sport(qp, random_bits()));
	LOG(mlx5dv_dci_stream_id_reset(qp, random_bits()));
	schedule(qp);
	qp->state = IBV_QPS_RESET;
	REQUIRE(!ibv_destroy_qp(qp) && !ibv_destroy_srq(srq));
}

const struct step nic_steps[] = {
	{ reopen, 2 },
	{ query_caps, 2 },
	{ use_object, 3 },
	{ use_umem, 2 },
	{ use_uars, 1 },
	{ use_device_pages, 1 },
	{ use_key_and_pacing, 2 },
	{ reserve_numbers, 1 },
	{ map_ah, 1 },
	{ use_qp, 8 },
	{ 0 },
};

void nic_start(struct ibv_context *first)
{
	device = first->device;
	firmware_answers = true;
	reopen();
}

void nic_finish(void)
{
	close_context();
	REQUIRE(successes == (1U << __COUNTER__) - 1);
}
