/* SPDX-License-Identifier: BSD-2-Clause */
/* Every form of atomic call. Each is one request, and completes with the target's reply. */
#include "control.h"

#define ATOMIC_FLAGS (TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE)

struct elements {
	const struct fi_ioc *at;
	size_t count;
};

struct atomic_call {
	enum request_kind kind;
	struct fi_msg_atomic message;
	struct elements compares, results;
};

static int buffers_from_ioc(struct buffers *buffers, struct elements list, size_t size)
{
	struct iovec iov[IOV_LIMIT];

	for (size_t i = 0; list.at && i < MIN(list.count, IOV_LIMIT); i++) {
		if (list.at[i].count > ATOMIC_SIZE / size)
			return reject(-FI_EMSGSIZE, "%zu elements are given, and the limit is %zu",
				      list.at[i].count, ATOMIC_SIZE / size);
		iov[i] = (struct iovec){ list.at[i].addr, list.at[i].count * size };
	}
	return buffers_from_iov(buffers, NULL, list.at ? iov : NULL, NULL, list.count, false);
}

/* Reads a list that must have @len bytes. */
static int read_list(struct buffers *buffers, struct elements list, size_t size, size_t len,
		     const char *what)
{
	const int err = buffers_from_ioc(buffers, list, size);

	if (!err && buffers->len != len)
		return reject(-FI_EINVAL, "there are %zu %s for %zu elements of the targets",
			      buffers->len / size, what, len / size);
	return err;
}

static int add_targets(struct request *request, const struct fi_msg_atomic *message, size_t size,
		       size_t *len)
{
	if (message->rma_iov_count > RMA_IOV_LIMIT || (message->rma_iov_count && !message->rma_iov))
		return reject(-FI_EINVAL, "%zu targets at %p are given, and rma_iov_limit is %d",
			      message->rma_iov_count, (const void *)message->rma_iov,
			      RMA_IOV_LIMIT);
	*len = 0;
	for (size_t i = 0; i < message->rma_iov_count; i++) {
		const struct fi_rma_ioc *target = &message->rma_iov[i];

		if (target->count > (ATOMIC_SIZE - *len) / size)
			return reject(-FI_EMSGSIZE, "the targets have more than %zu elements",
				      ATOMIC_SIZE / size);
		*len += target->count * size;
		if (target->count)
			request->targets[request->target_count++] = *target;
	}
	return 0;
}

static int append(union request_buffer *out, size_t *out_len, struct elements list, size_t size,
		  size_t len, const char *what)
{
	struct buffers buffers;
	const int err = read_list(&buffers, list, size, len, what);

	if (err)
		return err;
	buffers_gather(&buffers, out->bytes + *out_len);
	*out_len += len;
	return 0;
}

static int encode(const struct atomic_call *call, union request_buffer *out, size_t *out_len,
		  struct buffers *results)
{
	const struct fi_msg_atomic *message = &call->message;
	const struct elements operands = { message->msg_iov, message->iov_count };
	const size_t size = atomic_size(call->kind, message->op, message->datatype);
	size_t len;
	int err;

	if (!size)
		return reject(-FI_EOPNOTSUPP, "this call has no operation %d on the datatype %d",
			      message->op, message->datatype);
	out->request = (struct request){ .kind = call->kind,
					 .op = message->op,
					 .type = message->datatype,
					 .data = message->data };
	err = add_targets(&out->request, message, size, &len);
	*out_len = request_size(&out->request);
	if (!err && message->op != FI_ATOMIC_READ)
		err = append(out, out_len, operands, size, len, "operands");
	if (!err && call->kind == REQUEST_COMPARE_ATOMIC)
		err = append(out, out_len, call->compares, size, len, "values to compare");
	return err
		       ?: read_list(results, call->results, size,
				    call->kind == REQUEST_ATOMIC ? 0 : len, "results");
}

static void reply_arrived(struct endpoint *ep, struct operation *op,
			  const struct dvl_completion *done)
{
	operation_end(ep, op, reply_status(done, op->reply_len));
}

static int atomic_locked(struct endpoint *ep, const struct atomic_call *call, uint64_t flags)
{
	const uint64_t kind = FI_ATOMIC | (call->kind == REQUEST_ATOMIC ? FI_WRITE : FI_READ);
	union request_buffer out;
	struct buffers results;
	struct operation *op;
	dvl_peer peer;
	size_t len;
	const int err = endpoint_check(ep, kind)
				?: find_peer(ep, call->message.addr, &peer)
				?: encode(call, &out, &len, &results);

	if (err)
		return err;
	op = operation_new(ep, call->message.context, kind | (flags & FI_COMPLETION));
	if (!op)
		return -FI_EAGAIN;
	op->on_done = reply_arrived;
	op->peer = peer;
	op->reply_len = results.len;
	out.request.has_data = !!(flags & FI_REMOTE_CQ_DATA);
	return operation_posted(ep, op,
				control_ask(ep, op, &out.request, len, results.at, results.count));
}

static ssize_t post_atomic(struct endpoint *ep, const struct atomic_call *call, uint64_t flags)
{
	int err;

	domain_lock(ep->domain);
	err = atomic_locked(ep, call, flags);
	domain_unlock(ep->domain);
	return err;
}

static ssize_t post_message(struct fid_ep *fid, struct atomic_call call,
			    const struct fi_msg_atomic *message, uint64_t flags)
{
	struct endpoint *ep = (struct endpoint *)fid;

	if (!message)
		return reject(-FI_EINVAL, "the message is NULL");
	if (flags & ~ATOMIC_FLAGS)
		return reject_flags(flags, ATOMIC_FLAGS);
	call.message = *message;
	return post_atomic(ep, &call, flags | ep->tx.always);
}

/* One target, with as many elements as there are results, or else operands. */
static ssize_t post_lists(struct fid_ep *fid, struct atomic_call call, uint64_t address,
			  uint64_t key, bool injected)
{
	struct endpoint *ep = (struct endpoint *)fid;
	const struct elements counted =
		call.kind == REQUEST_ATOMIC
			? (struct elements){ call.message.msg_iov, call.message.iov_count }
			: call.results;
	struct fi_rma_ioc target = { .addr = address, .key = key };

	for (size_t i = 0; counted.at && i < MIN(counted.count, IOV_LIMIT); i++)
		target.count += MIN(counted.at[i].count, ATOMIC_SIZE + 1);
	call.message.rma_iov = &target;
	call.message.rma_iov_count = 1;
	return post_atomic(ep, &call, injected ? 0 : default_flags(&ep->tx));
}

static struct fi_msg_atomic message_of(const struct fi_ioc *operands, size_t count, fi_addr_t peer,
				       enum fi_datatype type, enum fi_op op, void *context)
{
	return (struct fi_msg_atomic){ .msg_iov = operands,
				       .iov_count = count,
				       .addr = peer,
				       .datatype = type,
				       .op = op,
				       .context = context };
}

static ssize_t atomic_writev(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors,
			     size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	const struct atomic_call call = { .kind = REQUEST_ATOMIC,
					  .message = message_of(operands, count, peer, type, op,
								context) };

	return post_lists(fid, call, address, key, false);
}

static ssize_t atomic_write(struct fid_ep *fid, const void *buf, size_t count, void *descriptor,
			    fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return atomic_writev(fid, &(struct fi_ioc){ (void *)buf, count }, NULL, 1, peer, address,
			     key, type, op, context);
}

static ssize_t atomic_writemsg(struct fid_ep *fid, const struct fi_msg_atomic *message,
			       uint64_t flags)
{
	return post_message(fid, (struct atomic_call){ .kind = REQUEST_ATOMIC }, message, flags);
}

static ssize_t atomic_inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t peer,
			     uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	const struct fi_ioc operands = { (void *)buf, count };
	const struct atomic_call call = { .kind = REQUEST_ATOMIC,
					  .message =
						  message_of(&operands, 1, peer, type, op, NULL) };

	return post_lists(fid, call, address, key, true);
}

static ssize_t fetch_atomicv(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors,
			     size_t count, struct fi_ioc *results, void **result_descriptors,
			     size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	const struct atomic_call call = { .kind = REQUEST_FETCH_ATOMIC,
					  .message = message_of(operands, count, peer, type, op,
								context),
					  .results = { results, result_count } };

	return post_lists(fid, call, address, key, false);
}

static ssize_t fetch_atomic(struct fid_ep *fid, const void *buf, size_t count, void *descriptor,
			    void *result, void *result_descriptor, fi_addr_t peer, uint64_t address,
			    uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return fetch_atomicv(fid, &(struct fi_ioc){ (void *)buf, count }, NULL, 1,
			     &(struct fi_ioc){ result, count }, NULL, 1, peer, address, key, type,
			     op, context);
}

static ssize_t fetch_atomicmsg(struct fid_ep *fid, const struct fi_msg_atomic *message,
			       struct fi_ioc *results, void **result_descriptors,
			       size_t result_count, uint64_t flags)
{
	const struct atomic_call call = { .kind = REQUEST_FETCH_ATOMIC,
					  .results = { results, result_count } };

	return post_message(fid, call, message, flags);
}

static ssize_t compare_atomicv(struct fid_ep *fid, const struct fi_ioc *operands,
			       void **descriptors, size_t count, const struct fi_ioc *compares,
			       void **compare_descriptors, size_t compare_count,
			       struct fi_ioc *results, void **result_descriptors,
			       size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			       enum fi_datatype type, enum fi_op op, void *context)
{
	const struct atomic_call call = { .kind = REQUEST_COMPARE_ATOMIC,
					  .message = message_of(operands, count, peer, type, op,
								context),
					  .compares = { compares, compare_count },
					  .results = { results, result_count } };

	return post_lists(fid, call, address, key, false);
}

static ssize_t compare_atomic(struct fid_ep *fid, const void *buf, size_t count, void *descriptor,
			      const void *compare, void *compare_descriptor, void *result,
			      void *result_descriptor, fi_addr_t peer, uint64_t address,
			      uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return compare_atomicv(fid, &(struct fi_ioc){ (void *)buf, count }, NULL, 1,
			       &(struct fi_ioc){ (void *)compare, count }, NULL, 1,
			       &(struct fi_ioc){ result, count }, NULL, 1, peer, address, key, type,
			       op, context);
}

static ssize_t compare_atomicmsg(struct fid_ep *fid, const struct fi_msg_atomic *message,
				 const struct fi_ioc *compares, void **compare_descriptors,
				 size_t compare_count, struct fi_ioc *results,
				 void **result_descriptors, size_t result_count, uint64_t flags)
{
	const struct atomic_call call = { .kind = REQUEST_COMPARE_ATOMIC,
					  .compares = { compares, compare_count },
					  .results = { results, result_count } };

	return post_message(fid, call, message, flags);
}

/* Programs try every pair, so a refusal is not logged. */
static int max_count(enum request_kind kind, enum fi_datatype type, enum fi_op op, size_t *count)
{
	const size_t size = atomic_size(kind, op, type);

	if (!size)
		return -FI_EOPNOTSUPP;
	if (count)
		*count = ATOMIC_SIZE / size;
	return 0;
}

static int atomic_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return max_count(REQUEST_ATOMIC, type, op, count);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return max_count(REQUEST_FETCH_ATOMIC, type, op, count);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return max_count(REQUEST_COMPARE_ATOMIC, type, op, count);
}

int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags)
{
	const enum request_kind kind = flags == FI_COMPARE_ATOMIC ? REQUEST_COMPARE_ATOMIC
				       : flags == FI_FETCH_ATOMIC ? REQUEST_FETCH_ATOMIC
								  : REQUEST_ATOMIC;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && kind == REQUEST_ATOMIC)
		return reject(-FI_EBADFLAGS, "give FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC or no flag");
	if (attr)
		attr->size = atomic_size(kind, op, type);
	return max_count(kind, type, op, attr ? &attr->count : NULL);
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = fetch_atomic,
	.readwritev = fetch_atomicv,
	.readwritemsg = fetch_atomicmsg,
	.compwrite = compare_atomic,
	.compwritev = compare_atomicv,
	.compwritemsg = compare_atomicmsg,
	.writevalid = atomic_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
