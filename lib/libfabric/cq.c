/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues. */
#include <stdio.h>
#include <sys/eventfd.h>

#include "endpoint.h"

enum {
	FIRST_CAPACITY = 64,
};

const char *status_text(int status)
{
	switch (-status) {
	case EMSGSIZE:
		return "the message is longer than the buffer, which holds its start";
	case ECANCELED:
		return "the operation was cancelled, or its peer was removed from the AV";
	case ENOMSG:
		return "no message matches";
	case EADDRNOTAVAIL:
		return "the sender is not in the AV";
	case ECONNRESET:
	case EHOSTUNREACH:
		return "the peer closed, died or cannot be reached";
	case EPROTO:
	case EBADMSG:
		return "the peer runs another version, or sent something malformed";
	case ETIMEDOUT:
		return "a NIC failed under the write, any part of which may still land";
	case EACCES:
		return "the target has no region with that key, range and access";
	case EOPNOTSUPP:
		return "the operation is not supported for that peer or memory";
	default:
		return fi_strerror(-status);
	}
}

static int error_of(int status)
{
	if (status == -EMSGSIZE)
		return FI_ETRUNC;
	return status == -EPROTO || status == -EBADMSG ? FI_EREMOTEIO : -status;
}

static struct event *event_at(const struct cq *cq, size_t position)
{
	return &cq->events[(cq->first + position) & (cq->capacity - 1)];
}

/* Doubles a full ring. The events that had wrapped around move behind the others. */
static bool grow_ring(struct cq *cq)
{
	if (!grow_array(&cq->events, &cq->capacity, MAX(FIRST_CAPACITY, cq->count + 1),
			sizeof(*cq->events)))
		return false;
	memcpy(cq->events + cq->count, cq->events, cq->first * sizeof(*cq->events));
	return true;
}

void cq_push(struct cq *cq, const struct event *event)
{
	cq->direct = NULL;
	cq->sink.domain->has_news = true;
	if (cq->count == cq->capacity && !grow_ring(cq))
		cq->overrun = true;
	if (cq->overrun)
		free(event->detail);
	else
		*event_at(cq, cq->count++) = *event;
}

static void pop(struct cq *cq)
{
	free(event_at(cq, 0)->detail);
	cq->first = (cq->first + 1) & (cq->capacity - 1);
	if (!--cq->count && !cq->overrun)
		cq->direct = cq->sole;
}

void cq_choose_path(struct cq *cq)
{
	struct endpoint *ep = cq->sink.feeder_count == 1 ? cq->sink.feeders[0].ep : NULL;
	const bool simple = ep && ep->enabled && ep->tx.cq == ep->rx.cq &&
			    !ep->domain->thread_safe && !(ep->caps & FI_SOURCE_ERR) &&
			    cq->entry_size == sizeof(struct fi_cq_tagged_entry);

	cq->sole = simple ? ep : NULL;
	cq->direct = cq->count || cq->overrun ? NULL : cq->sole;
}

/* Adds queued entries to the @taken that @buf has. Each format is a prefix of the longest. */
static ssize_t take(struct cq *cq, void *buf, size_t taken, size_t count, fi_addr_t *sources)
{
	for (; taken < count && cq->count && !event_at(cq, 0)->status; taken++) {
		memcpy((char *)buf + taken * cq->entry_size, event_at(cq, 0), cq->entry_size);
		if (sources)
			sources[taken] = event_at(cq, 0)->source;
		pop(cq);
	}
	if (taken)
		return taken;
	if (cq->count)
		return event_at(cq, 0)->status ? -FI_EAVAIL : 0;
	return cq->overrun ? -FI_EOVERRUN : -FI_EAGAIN;
}

static ssize_t cq_read_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct cq *cq = (struct cq *)fid;
	ssize_t result;

	if (count && !buf)
		return reject(-FI_EINVAL, "the buffer for %zu entries is NULL", count);
	domain_lock(cq->sink.domain);
	if (cq->count < count || !count)
		sink_progress(&cq->sink);
	result = take(cq, buf, 0, count, sources);
	domain_unlock(cq->sink.domain);
	return result;
}

/* The end of a direct read that met a completion which takes more work, or is due for chores. */
static __attribute__((noinline)) ssize_t read_rest(struct cq *cq, void *buf, size_t count,
						   const struct dvl_completion *done, int taken,
						   int polled)
{
	endpoint_dispatch(cq->sole, done + taken, polled - taken);
	return take(cq, buf, taken, count, NULL);
}

static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	static const uint64_t flags_of[] = {
		[DVL_SENT] = FI_TAGGED | FI_SEND,
		[DVL_SENT | DVL_DATA] = FI_TAGGED | FI_SEND,
		[DVL_RECEIVED] = FI_TAGGED | FI_RECV,
		[DVL_RECEIVED | DVL_DATA] = FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA,
	};
	struct cq *cq = (struct cq *)fid;
	struct endpoint *ep = cq->direct;
	struct fi_cq_tagged_entry *entry = buf;
	struct dvl_completion done[POLL_BATCH], *at = done;
	int polled;

	if (dv_unlikely(!ep || !buf))
		return cq_read_from(fid, buf, count, NULL);
	polled = dvl_poll(ep->link, done, MIN(count, POLL_BATCH));
	ep = cq->sole; /* the same, but it need not be kept across the call */
	if (!polled)
		return has_chores(ep) || !count ? read_rest(cq, buf, count, done, 0, 0)
						: -FI_EAGAIN;
	for (const struct dvl_completion *const end = done + polled; at != end; at++, entry++) {
		const size_t kind = at->kind;

		if (dv_unlikely(at->status || kind > DVL_RECEIVED || is_operation(ep, at->context)))
			return read_rest(cq, buf, count, done, at - done, polled);
		entry->op_context = at->context;
		entry->flags = flags_of[kind + (at->flags & DVL_DATA)];
		entry->len = at->len;
		entry->buf = NULL;
		entry->data = at->data;
		entry->tag = at->tag;
	}
	if (dv_unlikely(!--ep->polls_to_chores))
		return read_rest(cq, buf, count, done, polled, polled);
	return polled;
}

/* The data goes to the program's buffer if it names one, which it cannot before version 1.5. */
static void give_error_data(struct cq *cq, const struct event *event, struct fi_cq_err_entry *error)
{
	const bool sized =
		FI_VERSION_GE(cq->sink.domain->fabric->fid.api_version, FI_VERSION(1, 5));
	const bool has_buffer = sized && error->err_data_size && error->err_data;
	const size_t room = has_buffer ? error->err_data_size : sizeof(cq->error_data);
	const char *data = event->detail ?: status_text(event->status);
	const bool is_text = event->status != -EADDRNOTAVAIL;
	const size_t len = MIN(room, is_text ? strlen(data) + 1 : sizeof(struct dvl_address));

	error->err_data = memcpy(has_buffer ? error->err_data : cq->error_data, data, len);
	if (is_text)
		((char *)error->err_data)[len - 1] = '\0';
	if (sized)
		error->err_data_size = len;
}

/* The source follows err_data_size from version 1.20 on; an older program's struct ends there. */
static ssize_t cq_read_error(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct cq *cq = (struct cq *)fid;
	ssize_t result = -FI_EAGAIN;

	if (!error)
		return reject(-FI_EINVAL, "the error entry is NULL");
	domain_lock(cq->sink.domain);
	if (cq->count && event_at(cq, 0)->status) {
		const struct event *event = event_at(cq, 0);

		memcpy(error, &event->entry, sizeof(event->entry));
		error->olen = event->overflow;
		error->err = error_of(event->status);
		error->prov_errno = -event->status;
		give_error_data(cq, event, error);
		if (FI_VERSION_GE(cq->sink.domain->fabric->fid.api_version, FI_VERSION(1, 20)))
			memcpy((char *)error + END_OF(struct fi_cq_err_entry, err_data_size),
			       &event->source, sizeof(event->source));
		pop(cq);
		result = 1;
	}
	domain_unlock(cq->sink.domain);
	return result;
}

struct cq_wait {
	struct cq *cq;
	size_t threshold;
};

static bool wait_is_over(void *argument)
{
	const struct cq_wait *wait = argument;
	struct cq *cq = wait->cq;

	if (cq->count >= wait->threshold || cq->overrun)
		return true;
	for (size_t i = 0; i < cq->count; i++)
		if (event_at(cq, i)->status)
			return true;
	return atomic_exchange(&cq->signaled, false);
}

static ssize_t cq_wait_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout_ms)
{
	struct cq *cq = (struct cq *)fid;
	const size_t asked = cq->has_threshold ? (size_t)condition : 1;
	struct cq_wait wait = { cq, MAX(1, MIN(asked, count)) };
	ssize_t result;

	if (count && !buf)
		return reject(-FI_EINVAL, "the buffer for %zu entries is NULL", count);
	domain_lock(cq->sink.domain);
	result = sink_wait(&cq->sink, timeout_ms, wait_is_over, &wait);
	if (!result || result == -FI_ETIMEDOUT || result == -FI_EINTR)
		result = take(cq, buf, 0, count, sources);
	domain_unlock(cq->sink.domain);
	return result;
}

static ssize_t cq_wait(struct fid_cq *fid, void *buf, size_t count, const void *condition,
		       int timeout_ms)
{
	return cq_wait_from(fid, buf, count, NULL, condition, timeout_ms);
}

/* It takes no lock, since another thread must call it even in a domain that has none. */
static int cq_signal(struct fid_cq *fid)
{
	struct cq *cq = (struct cq *)fid;

	if (cq->sink.wait_obj == FI_WAIT_NONE)
		return reject(-FI_EINVAL, "the CQ was opened with FI_WAIT_NONE");
	cq->signaled = true;
	if (cq->sink.sleeps)
		eventfd_write(cq->sink.program.fd, 1);
	return 0;
}

static const char *cq_describe(struct fid_cq *fid, int code, const void *data, char *buf,
			       size_t len)
{
	const char *text = data && code != EADDRNOTAVAIL ? data : status_text(-code);

	if (!buf || !len)
		return text;
	if (buf != text)
		snprintf(buf, len, "%s", text);
	return buf;
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	return sink_control(&((struct cq *)fid)->sink, command, argument);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = (struct cq *)fid;
	const int err = sink_close(&cq->sink, "CQ");

	if (err)
		return err;
	while (cq->count)
		pop(cq);
	free(cq->events);
	free(cq);
	return 0;
}

static struct fi_ops cq_fid_ops = FID_OPS(cq_close, UNSUPPORTED, cq_control);

static struct fi_ops_cq cq_ops = {
	.size = END_OF(struct fi_ops_cq, strerror),
	.read = cq_read,
	.readfrom = cq_read_from,
	.readerr = cq_read_error,
	.sread = cq_wait,
	.sreadfrom = cq_wait_from,
	.signal = cq_signal,
	.strerror = cq_describe,
};

bool is_our_cq(const struct fid *fid)
{
	return fid->ops == &cq_fid_ops;
}

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct cq *cq;
	int err;

	if (!attr || !out || attr->format >= ARRAY_SIZE(entry_sizes) ||
	    attr->wait_cond > FI_CQ_COND_THRESHOLD)
		return reject(-FI_EINVAL, "a CQ needs attributes, with a format and a condition "
					  "that exist");
	if (attr->flags & ~FI_AFFINITY)
		return reject_flags(attr->flags, FI_AFFINITY);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return reject_memory();
	err = sink_open(&cq->sink, (struct domain *)domain, attr->wait_obj,
			attr->wait_obj == FI_WAIT_FD || attr->wait_obj == FI_WAIT_UNSPEC);
	if (err) {
		free(cq);
		return err;
	}
	attr->format = attr->format ?: FI_CQ_FORMAT_CONTEXT;
	cq->fid = (struct fid_cq){ .fid = { FI_CLASS_CQ, context, &cq_fid_ops }, .ops = &cq_ops };
	cq->entry_size = entry_sizes[attr->format];
	cq->has_threshold = attr->wait_cond == FI_CQ_COND_THRESHOLD;
	*out = &cq->fid;
	return 0;
}
