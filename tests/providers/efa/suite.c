/* SPDX-License-Identifier: BSD-2-Clause */
#include "suite.h"

#include <sys/mman.h>
#include <unistd.h>

typedef int destructor(void *object);

struct efadv_device_attr efa_device;
uint8_t *source_area, *target_area;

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

struct ibv_pd *make_pd(void)
{
	return own(ibv_alloc_pd(near.context), ibv_dealloc_pd_of_any);
}

struct ibv_pd *make_threaded_pd(void)
{
	struct ibv_parent_domain_init_attr attr = { .pd = near.pd };

	attr.td = own(ibv_alloc_td(near.context, &(struct ibv_td_init_attr){ 0 }),
		      ibv_dealloc_td_of_any);
	return own(ibv_alloc_parent_domain(near.context, &attr), ibv_dealloc_pd_of_any);
}

struct ibv_mr *make_mr(struct ibv_pd *pd)
{
	return own(ibv_reg_mr(pd, source_area, 2 * AREA_SIZE, TEST_ALL_ACCESS),
		   ibv_dereg_mr_of_any);
}

struct ibv_ah *make_ah(struct ibv_pd *pd, const union ibv_gid *gid)
{
	struct ibv_ah_attr attr = { .port_num = 1, .is_global = 1, .grh.dgid = *gid };

	return own(ibv_create_ah(pd, &attr), ibv_destroy_ah_of_any);
}

struct ibv_comp_channel *make_channel(void)
{
	return own(ibv_create_comp_channel(near.context), ibv_destroy_comp_channel_of_any);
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
	return own(efa_attr ? efadv_create_cq(near.context, attr, efa_attr, sizeof(*efa_attr))
			    : ibv_create_cq_ex(near.context, attr),
		   ibv_destroy_cq_of_any);
}

struct ibv_qp_init_attr_ex qp_attr(const struct qp_options *options)
{
	struct end end = { .context = near.context,
			   .pd = options->pd ?: near.pd,
			   .cq = options->cq ?: near.cq,
			   .efa = true };
	struct ibv_qp_init_attr_ex attr;

	end.shape.type = options->ud ? IBV_QPT_UD : IBV_QPT_DRIVER;
	end.shape.signal_all = options->sig_all;
	attr = qp_attr_of(&end);
	attr.cap = (struct ibv_qp_cap){ options->depth ?: 8, options->depth ?: 8, 2, 3,
					options->max_inline };
	if (options->plain)
		attr.comp_mask = IBV_QP_INIT_ATTR_PD;
	return attr;
}

struct ibv_qp *make_qp_from(struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *efa_attr)
{
	return own(attr->qp_type == IBV_QPT_UD
			   ? ibv_create_qp_ex(near.context, attr)
			   : efadv_create_qp_ex(near.context, attr, efa_attr, sizeof(*efa_attr)),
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

void bring_to_rts(struct ibv_qp *qp, uint8_t rnr_retry)
{
	const struct end end = { .efa = true,
				 .shape = { .limited_retries = true, .rnr_retry = rnr_retry } };

	bring_up(&end, qp, &near, 0);
}

struct ibv_sge sge_at(const void *bytes, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)bytes, length, near.mr->lkey };
}

struct ibv_send_wr send_to(const struct ibv_qp *to, struct ibv_sge *sges, int count, uint64_t id)
{
	return (struct ibv_send_wr){
		.wr_id = id,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = sges,
		.num_sge = count,
		.wr.ud = { near.ah, to->qp_num, QKEY },
	};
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
	struct ibv_sge sge = sge_at(source_area, 8);

	post(from, send_to(to, &sge, 1, id));
}

void receive_bytes(struct ibv_qp *qp, uint32_t length, uint64_t id)
{
	struct ibv_sge sge = sge_at(target_area, length);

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
	ibv_wr_set_ud_addr(session, near.ah, to->qp_num, QKEY);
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

struct ibv_wc await_delivery(struct ibv_cq *cq)
{
	struct ibv_wc first = expect(cq, IBV_WC_SUCCESS), second = expect(cq, IBV_WC_SUCCESS);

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
	open_device(&near, 0, (struct shape){ .bytes = 2 * AREA_SIZE, .access = TEST_ALL_ACCESS });
	ck_assert(!getenv("EFA_TEST_FORWARDS") || LATE(dverbs_provider_ext));
	ck_assert_int_eq(efadv_query_device(near.context, &efa_device, sizeof(efa_device)), 0);
	source_area = near.buffer;
	target_area = near.buffer + AREA_SIZE;
	for (size_t i = 0; i < AREA_SIZE; i++)
		source_area[i] = 1 + i % 251;
	near.ah = make_ah(near.pd, &near.address.grh.dgid);
}

static void tear_down(void)
{
	for (; owned_count; owned_count--)
		discard(owned[owned_count - 1].object);
	near.ah = NULL;
	close_end(&near);
}

TCase *add_rig_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, set_up, tear_down);
}

/* Each file registers only what the provider, libibverbs and device of this run should pass. */
Suite *test_suite(void)
{
	Suite *suite = suite_create("efa provider");

	add_device_tests(suite);
	add_transfer_tests(suite);
	add_completion_tests(suite);
	add_report_tests(suite);
	if (test_runs_if(strcmp(getenv("DVERBS_PROVIDER") ?: "", "stock") != 0,
			 "differences and claims", "our provider")) {
		add_difference_tests(suite);
		add_claim_tests(suite);
	}
	return suite;
}
