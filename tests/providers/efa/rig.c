/* SPDX-License-Identifier: BSD-2-Clause */
#include "rig.h"

#include <sys/mman.h>
#include <unistd.h>

typedef int destructor(void *object);

struct rig rig;

static struct {
	void *object;
	destructor *destroy;
} owned[64];
static size_t owned_count;

#define DESTRUCTOR(call)                       \
	static int call##_of_any(void *object) \
	{                                      \
		return call(object);           \
	}
DESTRUCTOR(ibv_destroy_qp)
DESTRUCTOR(ibv_destroy_cq)
DESTRUCTOR(ibv_destroy_ah)
DESTRUCTOR(ibv_destroy_comp_channel)
DESTRUCTOR(ibv_dereg_mr)
DESTRUCTOR(ibv_dealloc_pd)
DESTRUCTOR(ibv_dealloc_td)

static void *own(void *object, destructor *destroy)
{
	ck_assert_msg(object, "a create call failed with errno %d", errno);
	ck_assert_uint_lt(owned_count, TEST_COUNT(owned));
	owned[owned_count].object = object;
	owned[owned_count++].destroy = destroy;
	return object;
}

void discard(void *object)
{
	for (size_t i = 0; object && i < owned_count; i++) {
		if (owned[i].object == object) {
			ck_assert_int_eq(owned[i].destroy(object), 0);
			owned[i].object = NULL;
		}
	}
}

bool run_has(const char *feature)
{
	return strstr(getenv("EFA_TEST_HAS") ?: "", feature);
}

bool provider_is_current(void)
{
	return LATE(efadv_create_comp_cntr);
}

const struct dv_provider_ext *provider_ext(void)
{
	return LATE(dverbs_provider_ext)(DV_PROVIDER_EXT_VERSION);
}

void expect_text(const char *words)
{
	const char *text = test_on_stock() ? words : provider_ext()->last_error()->text;

	ck_assert_msg(strstr(text, words), "\"%s\" does not say \"%s\"", text, words);
}

static bool device_has(uint32_t capability)
{
	return rig.device.device_caps & capability;
}

struct ibv_pd *make_pd(void)
{
	return own(ibv_alloc_pd(rig.context), ibv_dealloc_pd_of_any);
}

struct ibv_pd *make_threaded_pd(void)
{
	struct ibv_parent_domain_init_attr attr = { .pd = rig.pd };

	attr.td = own(ibv_alloc_td(rig.context, &(struct ibv_td_init_attr){ 0 }),
		      ibv_dealloc_td_of_any);
	return own(ibv_alloc_parent_domain(rig.context, &attr), ibv_dealloc_pd_of_any);
}

struct ibv_mr *make_mr(struct ibv_pd *pd)
{
	return own(ibv_reg_mr(pd, rig.source, 2 * AREA_SIZE, TEST_ALL_ACCESS), ibv_dereg_mr_of_any);
}

struct ibv_ah *make_ah(struct ibv_pd *pd, const union ibv_gid *gid)
{
	struct ibv_ah_attr attr = { .port_num = 1, .is_global = 1, .grh.dgid = *gid };

	return own(ibv_create_ah(pd, &attr), ibv_destroy_ah_of_any);
}

struct ibv_comp_channel *make_channel(void)
{
	return own(ibv_create_comp_channel(rig.context), ibv_destroy_comp_channel_of_any);
}

struct dmabuf make_dmabuf(void)
{
	struct dmabuf memory = { .fd = memfd_create("dma-buf", MFD_CLOEXEC) };

	ck_assert(memory.fd >= 0 && !ftruncate(memory.fd, AREA_SIZE));
	memory.bytes = mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd, 0);
	ck_assert_ptr_ne(memory.bytes, MAP_FAILED);
	return memory;
}

struct ibv_cq_ex *make_cq(struct ibv_cq_init_attr_ex *attr, struct efadv_cq_init_attr *efa_attr)
{
	attr->cqe = attr->cqe ?: 256;
	attr->wc_flags = IBV_WC_STANDARD_FLAGS;
	return own(efa_attr ? efadv_create_cq(rig.context, attr, efa_attr, sizeof(*efa_attr))
			    : ibv_create_cq_ex(rig.context, attr),
		   ibv_destroy_cq_of_any);
}

struct ibv_qp_init_attr_ex qp_attr(const struct qp_options *options)
{
	uint32_t depth = options->depth ?: 8;
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = options->ud ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (options->plain ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
		.pd = options->pd ?: rig.pd,
		.send_cq = options->cq ?: rig.cq,
		.recv_cq = options->cq ?: rig.cq,
		.sq_sig_all = options->sig_all,
		.cap = { depth, depth, 2, 3, options->max_inline },
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};

	if (!options->ud)
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
	if (!options->ud && device_has(EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE))
		attr.send_ops_flags |=
			IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	return attr;
}

struct ibv_qp *make_qp_from(struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *efa_attr)
{
	return own(attr->qp_type == IBV_QPT_UD
			   ? ibv_create_qp_ex(rig.context, attr)
			   : efadv_create_qp_ex(rig.context, attr, efa_attr, sizeof(*efa_attr)),
		   ibv_destroy_qp_of_any);
}

struct ibv_qp *make_qp_with(const struct qp_options *options)
{
	struct efadv_qp_init_attr efa_attr = { .flags = options->flags,
					       .wr_flags = options->wr_flags };
	struct ibv_qp_init_attr_ex attr = qp_attr(options);
	struct ibv_qp *qp = make_qp_from(&attr, &efa_attr);

	if (!options->stay_in_reset)
		bring_to_rts(qp, options->rnr_retry);
	return qp;
}

static void modify(struct ibv_qp *qp, enum ibv_qp_state state, int mask, uint8_t rnr_retry)
{
	struct ibv_qp_attr attr = {
		.qp_state = state, .port_num = 1, .qkey = QKEY, .rnr_retry = rnr_retry
	};

	ck_assert_int_eq(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask), 0);
}

void set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	modify(qp, state, state == IBV_QPS_INIT ? IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY : 0,
	       0);
}

void bring_to_rts(struct ibv_qp *qp, uint8_t rnr_retry)
{
	set_state(qp, IBV_QPS_INIT);
	set_state(qp, IBV_QPS_RTR);
	modify(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN | (qp->qp_type == IBV_QPT_UD ? 0 : IBV_QP_RNR_RETRY),
	       rnr_retry);
}

struct ibv_sge sge_at(const void *bytes, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)bytes, length, rig.mr->lkey };
}

struct ibv_send_wr send_to(const struct ibv_qp *to, struct ibv_sge *sges, int count, uint64_t id)
{
	return (struct ibv_send_wr){
		.wr_id = id,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = sges,
		.num_sge = count,
		.wr.ud = { rig.ah, to->qp_num, QKEY },
	};
}

int try_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad = NULL;
	int err = ibv_post_send(qp, wr, &bad);

	ck_assert_ptr_eq(bad, err ? wr : NULL);
	return err;
}

int try_recv(struct ibv_qp *qp, struct ibv_sge *sges, int count, uint64_t id)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sges, .num_sge = count }, *bad = NULL;
	int err = ibv_post_recv(qp, &wr, &bad);

	ck_assert_ptr_eq(bad, err ? &wr : NULL);
	return err;
}

void send_bytes(struct ibv_qp *from, const struct ibv_qp *to, uint64_t id)
{
	struct ibv_sge sge = sge_at(rig.source, 8);
	struct ibv_send_wr wr = send_to(to, &sge, 1, id);

	ck_assert_int_eq(try_send(from, &wr), 0);
}

void receive_bytes(struct ibv_qp *qp, uint32_t length, uint64_t id)
{
	struct ibv_sge sge = sge_at(rig.target, length);

	ck_assert_int_eq(try_recv(qp, &sge, 1, id), 0);
}

struct ibv_qp_ex *start_session(struct ibv_qp *qp, uint64_t id)
{
	struct ibv_qp_ex *session = ibv_qp_to_qp_ex(qp);

	ck_assert_ptr_nonnull(session);
	ibv_wr_start(session);
	session->wr_id = id;
	session->wr_flags = IBV_SEND_SIGNALED;
	return session;
}

int finish_session(struct ibv_qp_ex *session, const struct ibv_qp *to)
{
	ibv_wr_set_ud_addr(session, rig.ah, to->qp_num, QKEY);
	return ibv_wr_complete(session);
}

int await_poll(struct ibv_cq *cq, struct ibv_wc *wc)
{
	unsigned int turns = 0;
	int found;

	while (!(found = ibv_poll_cq(cq, 1, wc)))
		test_pause(&turns, "a completion");
	return found;
}

struct ibv_wc await_success(struct ibv_cq *cq)
{
	return test_wait_for_status(cq, IBV_WC_SUCCESS);
}

struct ibv_wc await_delivery(struct ibv_cq *cq)
{
	struct ibv_wc first = await_success(cq), second = await_success(cq);

	ck_assert((first.opcode ^ second.opcode) & IBV_WC_RECV);
	return first.opcode & IBV_WC_RECV ? first : second;
}

void await_start(struct ibv_cq_ex *cq)
{
	unsigned int turns = 0;
	int err;

	while ((err = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 })) == ENOENT)
		test_pause(&turns, "a completion");
	ck_assert_int_eq(err, 0);
}

static void set_up(void)
{
	rig = (struct rig){ .context = test_open_device(NULL) };
	ck_assert(!getenv("EFA_TEST_FORWARDS") || LATE(dverbs_provider_ext));
	ck_assert_int_eq(efadv_query_device(rig.context, &rig.device, sizeof(rig.device)), 0);
	ck_assert_int_eq(ibv_query_gid(rig.context, 1, 0, &rig.gid), 0);
	rig.source = aligned_alloc(AREA_SIZE, 2 * AREA_SIZE);
	ck_assert_ptr_nonnull(rig.source);
	rig.target = rig.source + AREA_SIZE;
	for (size_t i = 0; i < AREA_SIZE; i++)
		rig.source[i] = 1 + i % 251;
	memset(rig.target, 0, AREA_SIZE);
	rig.pd = make_pd();
	rig.mr = make_mr(rig.pd);
	rig.ah = make_ah(rig.pd, &rig.gid);
	rig.cq = own(ibv_create_cq(rig.context, 256, NULL, NULL, 0), ibv_destroy_cq_of_any);
}

static void tear_down(void)
{
	for (; owned_count; owned_count--)
		discard(owned[owned_count - 1].object);
	ck_assert_int_eq(ibv_close_device(rig.context), 0);
	free(rig.source);
}

TCase *add_rig_case(Suite *suite, const char *name)
{
	TCase *tests = tcase_create(name);

	tcase_add_checked_fixture(tests, set_up, tear_down);
	suite_add_tcase(suite, tests);
	return tests;
}

/* Each file registers only what the provider, libibverbs and device of this run should pass. */
Suite *test_suite(void)
{
	Suite *suite = suite_create("efa provider");

	add_device_tests(suite);
	add_transfer_tests(suite);
	add_completion_tests(suite);
	add_report_tests(suite);
	if (strcmp(getenv("DVERBS_PROVIDER") ?: "", "stock") != 0) {
		add_difference_tests(suite);
		add_claim_tests(suite);
	}
	return suite;
}
