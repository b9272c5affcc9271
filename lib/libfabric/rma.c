/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads and writes. libfabric's key has 8 bytes and dvlink's 64, so the first use of a key asks its
 * owner for the long one. We keep one for each index of each peer's regions: no more than the peer
 * has had at one time.
 */
#include "control.h"

#define READ_FLAGS (FI_COMPLETION | COMPLETION_LEVELS | FI_MORE)
#define WRITE_FLAGS (READ_FLAGS | FI_INJECT | FI_REMOTE_CQ_DATA)

struct transfer {
	struct dvl_options options;
	size_t target_count;
	size_t known_keys; /* the first so many targets have theirs */
	struct fi_rma_iov targets[RMA_IOV_LIMIT];
	struct dvl_key keys[RMA_IOV_LIMIT];
	struct buffers local;
};

static const struct dvl_key *cached_key(const struct peer *peer, uint64_t name)
{
	const size_t index = key_index(name);

	/* No key is 0, which is what an unused slot holds. */
	if (!name || index >= peer->key_slots || peer->keys[index].name != name)
		return NULL;
	return &peer->keys[index].key;
}

/* Without memory for it, the key is just asked for again. */
static void cache_key(struct peer *peer, uint64_t name, const struct dvl_key *key)
{
	if (peer->address_count &&
	    grow_array(&peer->keys, &peer->key_slots, key_index(name) + 1, sizeof(*peer->keys)))
		peer->keys[key_index(name)] = (struct cached_key){ name, *key };
}

/* Returns whether all are known now. */
static bool find_keys(const struct peer *peer, struct transfer *transfer)
{
	for (; transfer->known_keys < transfer->target_count; transfer->known_keys++) {
		const struct dvl_key *key =
			cached_key(peer, transfer->targets[transfer->known_keys].key);

		if (!key)
			return false;
		transfer->keys[transfer->known_keys] = *key;
	}
	return true;
}

static int move_bytes(struct endpoint *ep, struct operation *op, const struct transfer *transfer)
{
	struct dvl_remote remote[RMA_IOV_LIMIT];
	const struct dvl_transfer lists = { transfer->local.at, transfer->local.count, remote,
					    transfer->target_count };

	for (size_t i = 0; i < transfer->target_count; i++)
		remote[i] = (struct dvl_remote){ transfer->targets[i].addr,
						 transfer->targets[i].len, &transfer->keys[i] };
	op->on_done = operation_finish;
	return (op->flags & FI_READ ? dvl_get : dvl_put)(ep->link, op->peer, &lists, op,
							 &transfer->options);
}

static completion_handler key_arrived;

static int take_next_step(struct endpoint *ep, struct operation *op, struct transfer *transfer)
{
	struct request request = { .kind = REQUEST_KEY, .target_count = 1 };
	struct dvl_local reply = { .len = sizeof(struct dvl_key) };

	if (find_keys(&ep->peers[op->peer], transfer))
		return move_bytes(ep, op, transfer);
	request.targets[0].key = transfer->targets[transfer->known_keys].key;
	reply.addr = &transfer->keys[transfer->known_keys];
	op->on_done = key_arrived;
	return control_ask(ep, op, &request, request_size(&request), &reply, 1);
}

static void key_arrived(struct endpoint *ep, struct operation *op,
			const struct dvl_completion *done)
{
	struct transfer *transfer = op->state;
	int err = done ? reply_status(done, sizeof(struct dvl_key)) : 0;

	if (done && !err) {
		cache_key(&ep->peers[op->peer], transfer->targets[transfer->known_keys].key,
			  &transfer->keys[transfer->known_keys]);
		transfer->known_keys++;
	}
	if (!err)
		err = ep->peers[op->peer].address_count ? take_next_step(ep, op, transfer)
							: -ECANCELED;
	if (err == -EAGAIN) {
		op->on_done = key_arrived;
		list_move(&ep->stalled, &op->link);
	} else if (err) {
		operation_end(ep, op, err);
	}
}

/* Moves it to the heap, where an injected write's bytes follow it. */
static struct transfer *keep(const struct transfer *transfer, bool with_bytes)
{
	const size_t len = with_bytes ? transfer->local.len : 0;
	struct transfer *kept = malloc(sizeof(*kept) + len);

	if (!kept)
		return NULL;
	memcpy(kept, transfer, sizeof(*kept));
	if (len) {
		buffers_gather(&transfer->local, (uint8_t *)(kept + 1));
		kept->local.count = 1;
		kept->local.at[0] = (struct dvl_local){ .addr = kept + 1, .len = len };
	}
	return kept;
}

static int read_targets(struct transfer *transfer, const struct fi_msg_rma *message)
{
	size_t len = 0;

	if (message->rma_iov_count > RMA_IOV_LIMIT || (message->rma_iov_count && !message->rma_iov))
		return reject(-FI_EINVAL, "%zu targets at %p are given, and rma_iov_limit is %d",
			      message->rma_iov_count, (const void *)message->rma_iov,
			      RMA_IOV_LIMIT);
	transfer->target_count = transfer->known_keys = 0;
	/* Targets may be longer than the local buffers, which say how much moves. */
	for (size_t i = 0; i < message->rma_iov_count; i++) {
		struct fi_rma_iov target = message->rma_iov[i];

		target.len = MIN(target.len, transfer->local.len - len);
		len += target.len;
		if (target.len)
			transfer->targets[transfer->target_count++] = target;
	}
	if (len < transfer->local.len)
		return reject(-FI_EINVAL, "the local buffers have %zu bytes, and the targets %zu",
			      transfer->local.len, len);
	return 0;
}

/* A write completes when its bytes are at the target, which meets every level. */
static struct dvl_options options_for(const struct fi_msg_rma *message, uint64_t flags, size_t len)
{
	if (!(flags & FI_REMOTE_CQ_DATA))
		return (struct dvl_options){ 0 };
	return (struct dvl_options){
		.flags = DVL_SIGNAL | DVL_DATA |
			 (flags & COMPLETION_LEVELS & ~FI_INJECT_COMPLETE ? DVL_DELIVERED : 0),
		.data = message->data,
		.signal = len
	};
}

static int transfer_locked(struct endpoint *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	const uint64_t kind = FI_RMA | (flags & (FI_READ | FI_WRITE));
	struct transfer transfer;
	struct operation *op;
	dvl_peer peer;
	const int err = endpoint_check(ep, kind)
				?: find_peer(ep, message->addr, &peer)
				?: buffers_from_iov(&transfer.local, ep->domain, message->msg_iov,
						    message->desc, message->iov_count, flags & FI_READ)
				?: read_targets(&transfer, message);

	if (err)
		return err;
	if (flags & FI_INJECT && transfer.local.len > INJECT_SIZE)
		return reject(-FI_EMSGSIZE, "%zu bytes are injected, and inject_size is %d",
			      transfer.local.len, INJECT_SIZE);
	op = operation_new(ep, message->context, kind | (flags & FI_COMPLETION));
	if (!op)
		return -FI_EAGAIN;
	op->peer = peer;
	transfer.options = options_for(message, flags, transfer.local.len);
	if (!(flags & FI_INJECT) && find_keys(&ep->peers[peer], &transfer))
		return operation_posted(ep, op, move_bytes(ep, op, &transfer));
	op->state = keep(&transfer, flags & FI_INJECT);
	if (!op->state) {
		operation_free(ep, op);
		return reject_memory();
	}
	return operation_posted(ep, op, take_next_step(ep, op, op->state));
}

static ssize_t post_transfer(struct endpoint *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	int err;

	domain_lock(ep->domain);
	err = transfer_locked(ep, message, flags);
	domain_unlock(ep->domain);
	return err;
}

static ssize_t post_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags,
			    uint64_t direction)
{
	struct endpoint *ep = (struct endpoint *)fid;
	const uint64_t known = direction == FI_READ ? READ_FLAGS : WRITE_FLAGS;

	if (!message)
		return reject(-FI_EINVAL, "the message is NULL");
	if (flags & ~known)
		return reject_flags(flags, known);
	return post_transfer(ep, message, direction | flags | ep->tx.always);
}

/* To or from one target. Unless @flags has FI_INJECT, the endpoint's own are added. */
static ssize_t post_list(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
			 size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			 uint64_t data, void *context, uint64_t flags)
{
	struct endpoint *ep = (struct endpoint *)fid;
	const struct fi_rma_iov target = { address, SIZE_MAX, key };
	const struct fi_msg_rma message = {
		iov, descriptors, count, peer, &target, 1, context, data
	};

	if (!(flags & FI_INJECT))
		flags |= default_flags(&ep->tx) & (flags & FI_READ ? READ_FLAGS : WRITE_FLAGS);
	return post_transfer(ep, &message, flags);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
			 size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			 void *context)
{
	return post_list(fid, iov, descriptors, count, peer, address, key, 0, context, FI_READ);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *descriptor, fi_addr_t peer,
			uint64_t address, uint64_t key, void *context)
{
	return rma_readv(fid, &(struct iovec){ buf, len }, &descriptor, 1, peer, address, key,
			 context);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_message(fid, message, flags, FI_READ);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
			  size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			  void *context)
{
	return post_list(fid, iov, descriptors, count, peer, address, key, 0, context, FI_WRITE);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *descriptor,
			 fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return rma_writev(fid, &(struct iovec){ (void *)buf, len }, &descriptor, 1, peer, address,
			  key, context);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_message(fid, message, flags, FI_WRITE);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *descriptor,
			     uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
			     void *context)
{
	return post_list(fid, &(struct iovec){ (void *)buf, len }, &descriptor, 1, peer, address,
			 key, data, context, FI_WRITE | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t address, uint64_t key)
{
	return post_list(fid, &(struct iovec){ (void *)buf, len }, NULL, 1, peer, address, key, 0,
			 NULL, FI_WRITE | FI_INJECT);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t address, uint64_t key)
{
	return post_list(fid, &(struct iovec){ (void *)buf, len }, NULL, 1, peer, address, key,
			 data, NULL, FI_WRITE | FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
