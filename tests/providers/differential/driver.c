/* SPDX-License-Identifier: BSD-2-Clause */
/* The main loop, the random numbers and the log of a differential driver. */
#include "driver.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <support/random.h>

int stock_release;
uint64_t calls_wanted;

static uint64_t random_state, calls_made;
static FILE *log_file;

uint64_t random_bits(void)
{
	return test_random(&random_state);
}

uint32_t random_below(uint32_t bound)
{
	return random_bits() % bound;
}

bool one_in(uint32_t chances)
{
	return !random_below(chances);
}

void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: after %" PRIu64 " calls, %s does not hold (errno %d)\n", file, line,
		calls_made, condition, errno);
	exit(EXIT_FAILURE);
}

void log_call(const char *format, ...)
{
	va_list arguments;

	calls_made++;
	va_start(arguments, format);
	vfprintf(log_file, format, arguments);
	va_end(arguments);
	fputc('\n', log_file);
}

void *log_created(const char *call, void *object)
{
	log_call("%s: errno %d", call, object ? 0 : errno);
	return object;
}

void log_bytes(const char *name, const void *bytes, size_t length)
{
	fprintf(log_file, "  %s ", name);
	for (size_t i = 0; i < length; i++)
		fprintf(log_file, "%02x", ((const uint8_t *)bytes)[i]);
	fputc('\n', log_file);
}

/* FNV-1a. */
void log_digest(const char *name, const void *bytes, size_t length)
{
	uint64_t digest = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < length; i++)
		digest = (digest ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
	fprintf(log_file, "  %s %016" PRIx64 "\n", name, digest);
}

static void log_completion(const struct ibv_wc *wc)
{
	fprintf(log_file,
		"  wr_id %" PRIx64 " status %d vendor %x opcode %x bytes %x imm %x qp %x from %x "
		"flags %x pkey %x slid %x sl %x path %x\n",
		wc->wr_id, wc->status, wc->vendor_err, wc->opcode, wc->byte_len, wc->imm_data,
		wc->qp_num, wc->src_qp, wc->wc_flags, wc->pkey_index, wc->slid, wc->sl,
		wc->dlid_path_bits);
}

int poll_plain(struct ibv_cq *cq, int max, completion_hook *seen)
{
	struct ibv_wc wc[64];
	int found;

	REQUIRE(max <= (int)TEST_COUNT(wc));
	/* So that the log also shows which fields a provider leaves alone. */
	memset(wc, 0x5a, sizeof(wc));
	found = ibv_poll_cq(cq, max, wc);
	log_call("poll_cq %d: %d", max, found);
	for (int i = 0; i < found; i++) {
		log_completion(&wc[i]);
		seen(&wc[i], NULL);
	}
	return found;
}

#define READ_IF(field, reader) (wc_flags & IBV_WC_EX_WITH_##field ? ibv_wc_read_##reader(cq) : 0)

static struct ibv_wc read_completion(struct ibv_cq_ex *cq, uint64_t wc_flags)
{
	struct ibv_wc wc = {
		.wr_id = cq->wr_id,
		.status = cq->status,
		.vendor_err = ibv_wc_read_vendor_err(cq),
		.opcode = ibv_wc_read_opcode(cq),
		.wc_flags = ibv_wc_read_wc_flags(cq),
		.byte_len = READ_IF(BYTE_LEN, byte_len),
		.qp_num = READ_IF(QP_NUM, qp_num),
	};

	/* The rest of a send's entry may hold its request id, which is the provider's to choose. */
	if (wc.opcode & IBV_WC_RECV) {
		wc.imm_data = READ_IF(IMM, imm_data);
		wc.src_qp = READ_IF(SRC_QP, src_qp);
		wc.slid = READ_IF(SLID, slid);
		wc.sl = READ_IF(SL, sl);
		wc.dlid_path_bits = READ_IF(DLID_PATH_BITS, dlid_path_bits);
	}
	return wc;
}

int poll_extended(struct ibv_cq_ex *cq, uint64_t wc_flags, int max, completion_hook *seen)
{
	struct ibv_poll_cq_attr attr = { .comp_mask = one_in(200) };
	int found = 0, err = ibv_start_poll(cq, &attr);

	log_call("start_poll %u: %d", attr.comp_mask, err);
	if (err)
		return err == ENOENT ? 0 : -err;
	while (!err) {
		struct ibv_wc wc = read_completion(cq, wc_flags);

		log_completion(&wc);
		seen(&wc, cq);
		if (++found >= max)
			break;
		err = ibv_next_poll(cq);
		log_call("next_poll: %d", err);
	}
	ibv_end_poll(cq);
	return found;
}

static void run_steps(void)
{
	uint32_t total = 0;

	for (const struct step *step = nic_steps; step->weight; step++)
		total += step->weight;
	REQUIRE(total);
	while (calls_made < calls_wanted) {
		const struct step *step = nic_steps;

		for (uint32_t draw = random_below(total); draw >= step->weight; step++)
			draw -= step->weight;
		step->run();
	}
}

static const char *setting(const char *name)
{
	const char *value = getenv(name);

	ck_assert_msg(value, "%s is not set; compare.sh runs this program", name);
	return value;
}

START_TEST(random_calls)
{
	struct ibv_context *context = test_open_device(NULL);

	stock_release = strtol(setting("DIFFERENTIAL_RELEASE"), NULL, 0);
	random_state = strtoull(setting("DIFFERENTIAL_SEED"), NULL, 0);
	calls_wanted = strtoull(setting("DIFFERENTIAL_CALLS"), NULL, 0);
	log_file = fopen(setting("DIFFERENTIAL_LOG"), "we");
	REQUIRE(log_file);

	nic_start(context);
	run_steps();
	nic_finish();
	REQUIRE(!ibv_close_device(context));
	REQUIRE(!fclose(log_file));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("differential");
	TCase *tests = tcase_create("driver");

	tcase_set_timeout(tests, 0);
	tcase_add_test(tests, random_calls);
	suite_add_tcase(suite, tests);
	return suite;
}
