/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters of completions. */
#include "queues.h"

void counter_count(struct counter *counter, bool failed)
{
	++*(failed ? &counter->errors : &counter->value);
	counter->has_new_errors |= failed;
	counter->changed = counter->sink.domain->has_news = true;
}

static uint64_t read_counter(struct fid_cntr *fid, bool errors)
{
	struct counter *counter = (struct counter *)fid;
	uint64_t result;

	domain_lock(counter->sink.domain);
	sink_progress(&counter->sink);
	result = errors ? counter->errors : counter->value;
	if (errors)
		counter->has_new_errors = false;
	domain_unlock(counter->sink.domain);
	return result;
}

static uint64_t read_value(struct fid_cntr *fid)
{
	return read_counter(fid, false);
}

static uint64_t read_errors(struct fid_cntr *fid)
{
	return read_counter(fid, true);
}

static int change(struct fid_cntr *fid, bool errors, bool add, uint64_t amount)
{
	struct counter *counter = (struct counter *)fid;
	uint64_t *number = errors ? &counter->errors : &counter->value;
	uint64_t before;

	domain_lock(counter->sink.domain);
	before = *number;
	*number = add ? before + amount : amount;
	if (errors && *number != before)
		counter->has_new_errors = *number;
	counter->changed = true;
	domain_unlock(counter->sink.domain);
	return 0;
}

static int add_value(struct fid_cntr *fid, uint64_t amount)
{
	return change(fid, false, true, amount);
}

static int set_value(struct fid_cntr *fid, uint64_t amount)
{
	return change(fid, false, false, amount);
}

static int add_errors(struct fid_cntr *fid, uint64_t amount)
{
	return change(fid, true, true, amount);
}

static int set_errors(struct fid_cntr *fid, uint64_t amount)
{
	return change(fid, true, false, amount);
}

struct counter_wait {
	const struct counter *counter;
	uint64_t threshold, errors_before;
};

/* An error from before the wait also ends it, until it is read: it may be the awaited operation. */
static bool wait_is_over(void *argument)
{
	const struct counter_wait *wait = argument;
	const struct counter *counter = wait->counter;

	return counter->value >= wait->threshold || counter->has_new_errors ||
	       counter->errors != wait->errors_before;
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct counter *counter = (struct counter *)fid;
	const uint64_t deadline = deadline_after(timeout_ms);
	struct counter_wait wait = { .counter = counter, .threshold = threshold };
	int err;

	domain_lock(counter->sink.domain);
	wait.errors_before = counter->errors;
	do
		err = sink_wait(&counter->sink, time_left(deadline), wait_is_over, &wait);
	while (err == -FI_EINTR);
	if (!err && counter->value < threshold) {
		counter->has_new_errors = false;
		err = -FI_EAVAIL;
	}
	domain_unlock(counter->sink.domain);
	return err;
}

static int counter_control(struct fid *fid, int command, void *argument)
{
	return sink_control(&((struct counter *)fid)->sink, command, argument);
}

static int counter_close(struct fid *fid)
{
	const int err = sink_close(&((struct counter *)fid)->sink, "counter");

	if (!err)
		free(fid);
	return err;
}

static struct fi_ops counter_fid_ops = FID_OPS(counter_close, UNSUPPORTED, counter_control);

static struct fi_ops_cntr counter_ops = {
	.size = END_OF(struct fi_ops_cntr, seterr),
	.read = read_value,
	.readerr = read_errors,
	.add = add_value,
	.set = set_value,
	.wait = counter_wait,
	.adderr = add_errors,
	.seterr = set_errors,
};

bool is_our_counter(const struct fid *fid)
{
	return fid->ops == &counter_fid_ops;
}

/* MPICH opens one with FI_WAIT_UNSPEC and never sleeps, so that kind waits by polling. */
int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context)
{
	struct counter *counter;
	int err;

	if (!attr || !out)
		return reject(-FI_EINVAL, "a counter needs attributes");
	if (attr->events != FI_CNTR_EVENTS_COMP)
		return reject(-FI_ENOSYS, "a counter can count completions only");
	if (attr->flags)
		return reject_flags(attr->flags, 0);
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return reject_memory();
	err = sink_open(&counter->sink, (struct domain *)domain, attr->wait_obj,
			attr->wait_obj == FI_WAIT_FD);
	if (err) {
		free(counter);
		return err;
	}
	counter->fid = (struct fid_cntr){ .fid = { FI_CLASS_CNTR, context, &counter_fid_ops },
					  .ops = &counter_ops };
	*out = &counter->fid;
	return 0;
}
