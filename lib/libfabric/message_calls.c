/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Every form of fi_send(), fi_recv() and their tagged twins. Each becomes a struct fi_msg_tagged,
 * except that the tagged calls on one buffer, which MPI makes, have a short path.
 */
#include "endpoint.h"

#define SEND_FLAGS (TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE)
/* All but the first mean nothing to a receive, yet programs pass them. */
#define RECEIVE_FLAGS (FI_COMPLETION | FI_MORE | FI_REMOTE_CQ_DATA | COMPLETION_LEVELS)
#define MATCH_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

static struct endpoint *endpoint_of(struct fid_ep *fid)
{
	return (struct endpoint *)fid;
}

static ssize_t send_list(struct endpoint *ep, const struct iovec *iov, void **descriptors,
			 size_t count, fi_addr_t to, uint64_t tag, uint64_t data, void *context,
			 uint64_t flags)
{
	const struct fi_msg_tagged message = { iov, descriptors, count, to, tag, 0, context, data };

	return post_send(ep, &message, flags);
}

/* Out of line, to leave the short paths a small stack frame. */
static __attribute__((noinline)) ssize_t send_buffer(struct endpoint *ep, const void *buf,
						     size_t len, void *descriptor, fi_addr_t to,
						     uint64_t tag, uint64_t data, void *context,
						     uint64_t flags)
{
	return send_list(ep, &(struct iovec){ (void *)buf, len }, &descriptor, 1, to, tag, data,
			 context, flags);
}

static ssize_t receive_list(struct endpoint *ep, const struct iovec *iov, void **descriptors,
			    size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
			    void *context, uint64_t kind)
{
	const struct fi_msg_tagged message = { iov, descriptors, count,	  from,
					       tag, ignore,	 context, 0 };
	const uint64_t flags = default_flags(&ep->rx) & ~(kind == FI_TAGGED ? FI_MULTI_RECV : 0);

	return post_receive(ep, &message, kind | flags);
}

static int check_message(const void *message, uint64_t flags, uint64_t known)
{
	if (!message)
		return reject(-FI_EINVAL, "the message is NULL");
	return flags & ~known ? reject_flags(flags, known) : 0;
}

static struct fi_msg_tagged without_tag(const struct fi_msg *message)
{
	return (struct fi_msg_tagged){ .msg_iov = message->msg_iov,
				       .desc = message->desc,
				       .iov_count = message->iov_count,
				       .addr = message->addr,
				       .context = message->context,
				       .data = message->data };
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
			 size_t count, fi_addr_t from, void *context)
{
	return receive_list(endpoint_of(fid), iov, descriptors, count, from, 0, 0, context, FI_MSG);
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *descriptor, fi_addr_t from,
			void *context)
{
	return msg_recvv(fid, &(struct iovec){ buf, len }, &descriptor, 1, from, context);
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	struct endpoint *ep = endpoint_of(fid);
	struct fi_msg_tagged tagged;
	const int err = check_message(message, flags, RECEIVE_FLAGS | FI_MULTI_RECV);

	if (err)
		return err;
	tagged = without_tag(message);
	return post_receive(ep, &tagged, FI_MSG | flags | ep->rx.always);
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *descriptor,
			fi_addr_t to, void *context)
{
	struct endpoint *ep = endpoint_of(fid);

	return send_buffer(ep, buf, len, descriptor, to, 0, 0, context,
			   FI_MSG | default_flags(&ep->tx));
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *descriptor,
			    uint64_t data, fi_addr_t to, void *context)
{
	struct endpoint *ep = endpoint_of(fid);

	return send_buffer(ep, buf, len, descriptor, to, 0, data, context,
			   FI_MSG | FI_REMOTE_CQ_DATA | default_flags(&ep->tx));
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
			 size_t count, fi_addr_t to, void *context)
{
	struct endpoint *ep = endpoint_of(fid);

	return send_list(ep, iov, descriptors, count, to, 0, 0, context,
			 FI_MSG | default_flags(&ep->tx));
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	struct endpoint *ep = endpoint_of(fid);
	struct fi_msg_tagged tagged;
	const int err = check_message(message, flags, SEND_FLAGS);

	if (err)
		return err;
	tagged = without_tag(message);
	return post_send(ep, &tagged, FI_MSG | flags | ep->tx.always);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to)
{
	return send_buffer(endpoint_of(fid), buf, len, NULL, to, 0, 0, NULL, FI_MSG | FI_INJECT);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t to)
{
	return send_buffer(endpoint_of(fid), buf, len, NULL, to, 0, data, NULL,
			   FI_MSG | FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg msg_ops = {
	.size = sizeof(msg_ops),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
			    size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
			    void *context)
{
	return receive_list(endpoint_of(fid), iov, descriptors, count, from, tag, ignore, context,
			    FI_TAGGED);
}

static __attribute__((noinline)) ssize_t tagged_recv_checked(struct fid_ep *fid, void *buf,
							     size_t len, void *descriptor,
							     fi_addr_t from, uint64_t tag,
							     uint64_t ignore, void *context)
{
	return tagged_recvv(fid, &(struct iovec){ buf, len }, &descriptor, 1, from, tag, ignore,
			    context);
}

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *descriptor,
			   fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	struct endpoint *ep = endpoint_of(fid);
	int err;

	if (dv_unlikely(from + 1 >= ep->short_receives || descriptor))
		return tagged_recv_checked(fid, buf, len, descriptor, from, tag, ignore, context);
	ep->receive_options.ignore = ignore;
	err = dvl_recv(ep->link, ep->numbers[from + 1], buf, len, tag, context,
		       &ep->receive_options);
	return dv_likely(!err) ? 0 : post_failed(ep, context, FI_TAGGED | FI_RECV, err);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *message,
			      uint64_t flags)
{
	struct endpoint *ep = endpoint_of(fid);

	return check_message(message, flags, RECEIVE_FLAGS | MATCH_FLAGS)
		       ?: post_receive(ep, message, FI_TAGGED | flags | ep->rx.always);
}

DV_ALWAYS_INLINE ssize_t send_directly(struct endpoint *ep, const void *buf, size_t len,
				       fi_addr_t to, uint64_t tag, uint64_t data, void *context,
				       uint32_t link_flags)
{
	int err;

	ep->send_options.flags = link_flags;
	ep->send_options.data = data;
	err = dvl_send(ep->link, ep->numbers[to + 1], buf, len, tag, context, &ep->send_options);
	return dv_likely(!err) ? 0 : post_failed(ep, context, FI_TAGGED | FI_SEND, err);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *descriptor,
			   fi_addr_t to, uint64_t tag, void *context)
{
	struct endpoint *ep = endpoint_of(fid);

	if (dv_unlikely(to >= ep->short_sends || descriptor))
		return send_buffer(ep, buf, len, descriptor, to, tag, 0, context,
				   FI_TAGGED | default_flags(&ep->tx));
	return send_directly(ep, buf, len, to, tag, 0, context, ep->short_send_flags);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *descriptor,
			       uint64_t data, fi_addr_t to, uint64_t tag, void *context)
{
	struct endpoint *ep = endpoint_of(fid);

	if (dv_unlikely(to >= ep->short_sends || descriptor))
		return send_buffer(ep, buf, len, descriptor, to, tag, data, context,
				   FI_TAGGED | FI_REMOTE_CQ_DATA | default_flags(&ep->tx));
	return send_directly(ep, buf, len, to, tag, data, context, ep->short_send_flags | DVL_DATA);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
			    size_t count, fi_addr_t to, uint64_t tag, void *context)
{
	struct endpoint *ep = endpoint_of(fid);

	return send_list(ep, iov, descriptors, count, to, tag, 0, context,
			 FI_TAGGED | default_flags(&ep->tx));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *message,
			      uint64_t flags)
{
	struct endpoint *ep = endpoint_of(fid);

	return check_message(message, flags, SEND_FLAGS)
		       ?: post_send(ep, message, FI_TAGGED | flags | ep->tx.always);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to,
			     uint64_t tag)
{
	struct endpoint *ep = endpoint_of(fid);

	if (dv_unlikely(to >= ep->short_sends || len > INJECT_SIZE))
		return send_buffer(ep, buf, len, NULL, to, tag, 0, NULL, FI_TAGGED | FI_INJECT);
	return send_directly(ep, buf, len, to, tag, 0, NULL, INJECTED);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				 fi_addr_t to, uint64_t tag)
{
	struct endpoint *ep = endpoint_of(fid);

	if (dv_unlikely(to >= ep->short_sends || len > INJECT_SIZE))
		return send_buffer(ep, buf, len, NULL, to, tag, data, NULL,
				   FI_TAGGED | FI_INJECT | FI_REMOTE_CQ_DATA);
	return send_directly(ep, buf, len, to, tag, data, NULL, INJECTED | DVL_DATA);
}

struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
