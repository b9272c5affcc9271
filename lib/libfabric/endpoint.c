/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, binding, enabling and closing an endpoint, and its options. */
#include "control.h"

enum {
	DEFAULT_MIN_MULTI_RECV = 64,
	/* Options that are newer than the oldest headers. */
	OPTION_SHARED_MEMORY_PERMITTED = 11,
	OPTION_MAX_MSG_SIZE,
	OPTION_MAX_TAGGED_SIZE,
	OPTION_MAX_RMA_SIZE,
	OPTION_MAX_ATOMIC_SIZE,
	OPTION_INJECT_MSG_SIZE,
	OPTION_INJECT_TAGGED_SIZE,
	OPTION_INJECT_RMA_SIZE,
	OPTION_INJECT_ATOMIC_SIZE,
};

static const uint64_t counted_flags[COUNT_KINDS] = { FI_SEND, FI_RECV, FI_READ, FI_WRITE };

struct dvl_endpoint *any_link(const struct domain *domain)
{
	if (list_empty(&domain->endpoints))
		return NULL;
	return CONTAINER_OF(domain->endpoints.next, struct endpoint, in_domain)->link;
}

int endpoint_check(const struct endpoint *ep, uint64_t caps)
{
	const uint64_t lacking = caps & ~ep->caps;
	char names[ERROR_DATA_SIZE / 2];

	if (!ep->enabled)
		return reject(-FI_EOPBADSTATE, "the endpoint is not enabled");
	if (lacking)
		return reject(-FI_EOPNOTSUPP, "the endpoint was opened without %s",
			      fi_tostr_r(names, sizeof(names), &lacking, FI_TYPE_CAPS));
	return 0;
}

void endpoint_choose_paths(struct endpoint *ep)
{
	const bool simple = ep->enabled && !ep->domain->thread_safe && ep->caps & FI_TAGGED;

	ep->short_sends = ep->short_receives = 0;
	if (simple && ep->caps & FI_SEND && !ep->counters[COUNT_SEND] &&
	    !(ep->tx.op_flags & FI_INJECT))
		ep->short_sends = ep->number_slots - 1;
	if (simple && ep->caps & FI_RECV && !ep->counters[COUNT_RECV] &&
	    default_flags(&ep->rx) & FI_COMPLETION)
		ep->short_receives = ep->caps & FI_DIRECTED_RECV ? ep->number_slots : 1;
	ep->short_send_flags = send_flags_of(default_flags(&ep->tx));
}

/* Closing may wait for another endpoint, whose thread needs the lock to poll it. */
static void close_link(struct endpoint *ep)
{
	if (!ep->link)
		return;
	list_remove(&ep->in_domain);
	if (list_empty(&ep->domain->endpoints)) {
		dvl_close(ep->link);
		regions_forget(ep->domain);
	} else {
		domain_unlock(ep->domain);
		dvl_close(ep->link);
		domain_lock(ep->domain);
	}
	ep->link = NULL;
}

static int need_link(struct endpoint *ep, bool wakeable)
{
	const struct dvl_attr attr = { .flags = (wakeable ? 0 : DVL_NO_WAIT) |
						(ep->no_shm ? DVL_NO_SHM : 0),
				       .max_pending = MAX_PENDING,
				       .share_with = any_link(ep->domain) };
	int err;

	if (ep->link)
		return 0;
	err = open_link(&ep->link, attr);
	if (err)
		return err;
	ep->wakeable = wakeable;
	list_append(&ep->domain->endpoints, &ep->in_domain);
	if (!attr.share_with)
		err = regions_register(ep->domain, ep->link);
	if (err)
		close_link(ep);
	return err;
}

/* Fills @sinks with those that it feeds, and returns their number. One may come twice. */
static size_t list_sinks(const struct endpoint *ep, struct sink *sinks[2 + COUNT_KINDS])
{
	size_t count = 0;

	if (ep->tx.cq)
		sinks[count++] = &ep->tx.cq->sink;
	if (ep->rx.cq)
		sinks[count++] = &ep->rx.cq->sink;
	for (int i = 0; i < COUNT_KINDS; i++)
		if (ep->counters[i])
			sinks[count++] = &ep->counters[i]->sink;
	return count;
}

static void choose_cq_paths(struct endpoint *ep)
{
	if (ep->tx.cq)
		cq_choose_path(ep->tx.cq);
	if (ep->rx.cq)
		cq_choose_path(ep->rx.cq);
}

static int enable(struct endpoint *ep)
{
	struct sink *sinks[2 + COUNT_KINDS];
	bool wakeable = false;
	int err;

	if (ep->enabled)
		return 0;
	if (!ep->av)
		return reject(-FI_ENOAV, "no AV is bound to the endpoint");
	if (!ep->tx.cq && (ep->caps & (FI_SEND | FI_READ | FI_WRITE) || !ep->rx.cq))
		return reject(-FI_ENOCQ, "no CQ is bound to the endpoint for FI_TRANSMIT");
	if (!ep->rx.cq && ep->caps & FI_RECV)
		return reject(-FI_ENOCQ, "no CQ is bound to the endpoint for FI_RECV");
	for (size_t i = list_sinks(ep, sinks); i--;)
		wakeable |= sinks[i]->sleeps;
	err = need_link(ep, wakeable) ?: peers_open(ep) ?: control_open(ep);
	if (err) {
		peers_close(ep);
		return err;
	}
	ep->enabled = true;
	endpoint_choose_paths(ep);
	choose_cq_paths(ep);
	return 0;
}

static int bind_av(struct endpoint *ep, struct av *av, uint64_t flags)
{
	if (flags)
		return reject_flags(flags, 0);
	if (ep->av)
		return reject(-FI_EINVAL, "the endpoint already has an AV");
	ep->av = av;
	av->endpoint_count++;
	list_append(&av->endpoints, &ep->in_av);
	return 0;
}

static int bind_cq(struct endpoint *ep, struct cq *cq, uint64_t flags)
{
	const uint64_t always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;

	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
		return reject_flags(flags, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION);
	if (!(flags & (FI_TRANSMIT | FI_RECV)))
		return reject(-FI_EBADFLAGS, "a CQ is bound for FI_TRANSMIT, FI_RECV or both");
	if ((flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
		return reject(-FI_EINVAL, "the endpoint already has a CQ for that direction");
	if (sink_add(&cq->sink, ep))
		return -FI_ENOMEM;
	if (flags & FI_TRANSMIT)
		ep->tx = (struct direction){ cq, ep->tx.op_flags, always };
	if (flags & FI_RECV)
		ep->rx = (struct direction){ cq, ep->rx.op_flags, always };
	cq_choose_path(cq);
	return 0;
}

static int bind_counter(struct endpoint *ep, struct counter *counter, uint64_t flags)
{
	if (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE))
		return reject_flags(flags, FI_SEND | FI_RECV | FI_READ | FI_WRITE);
	if (!flags)
		return reject(-FI_EBADFLAGS, "no flag says what the counter is to count");
	for (int i = 0; i < COUNT_KINDS; i++)
		if (flags & counted_flags[i] && ep->counters[i])
			return reject(-FI_EINVAL, "the endpoint already has a counter for that");
	if (sink_add(&counter->sink, ep))
		return -FI_ENOMEM;
	for (int i = 0; i < COUNT_KINDS; i++)
		if (flags & counted_flags[i])
			ep->counters[i] = counter;
	return 0;
}

static int bind_object(struct endpoint *ep, struct fid *other, uint64_t flags)
{
	struct counter *counter = (struct counter *)other;
	struct cq *cq = (struct cq *)other;
	struct av *av = (struct av *)other;

	if (ep->enabled)
		return reject(-FI_EOPBADSTATE, "the endpoint is already enabled");
	if (!other)
		return reject(-FI_EINVAL, "the object to bind is NULL");
	if (is_our_av(other) && av->domain == ep->domain)
		return bind_av(ep, av, flags);
	if (is_our_cq(other) && cq->sink.domain == ep->domain)
		return bind_cq(ep, cq, flags);
	if (is_our_counter(other) && counter->sink.domain == ep->domain)
		return bind_counter(ep, counter, flags);
	/* Without connections there is nothing to tell it. */
	if (other->fclass == FI_CLASS_EQ)
		return 0;
	return reject(-FI_EINVAL, "only an EQ, or an AV, CQ or counter of its domain, can be bound "
				  "to an endpoint");
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *ep = (struct endpoint *)fid;
	int err;

	domain_lock(ep->domain);
	err = bind_object(ep, other, flags);
	domain_unlock(ep->domain);
	return err;
}

static int access_op_flags(struct endpoint *ep, uint64_t *flags, bool set)
{
	const uint64_t side = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	const uint64_t known = side | (side == FI_RECV ? RX_OP_FLAGS : TX_OP_FLAGS);
	struct direction *direction = side == FI_RECV ? &ep->rx : &ep->tx;

	if (side != FI_TRANSMIT && side != FI_RECV)
		return reject(-FI_EINVAL, "the flags must have one of FI_TRANSMIT and FI_RECV");
	if (!set) {
		*flags = direction->op_flags;
		return 0;
	}
	if (*flags & ~known)
		return reject_flags(*flags, known);
	direction->op_flags = *flags & ~side;
	endpoint_choose_paths(ep);
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	struct endpoint *ep = (struct endpoint *)fid;
	int err = -FI_ENOSYS;

	domain_lock(ep->domain);
	if (command == FI_ENABLE)
		err = enable(ep);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		err = access_op_flags(ep, argument, command == FI_SETOPSFLAG);
	domain_unlock(ep->domain);
	return err;
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *ep = (struct endpoint *)fid;
	struct sink *sinks[2 + COUNT_KINDS];

	domain_lock(ep->domain);
	for (size_t i = list_sinks(ep, sinks); i--;)
		sink_remove(sinks[i], ep);
	choose_cq_paths(ep);
	if (ep->av) {
		list_remove(&ep->in_av);
		ep->av->endpoint_count--;
	}
	close_link(ep);
	ep->domain->users--;
	domain_unlock(ep->domain);
	peers_close(ep);
	operations_close(ep);
	free(ep);
	return 0;
}

/* Before fi_enable() it is not known yet whether anyone will sleep on the endpoint. */
static int get_name(struct fid *fid, void *name, size_t *len)
{
	struct endpoint *ep = (struct endpoint *)fid;
	struct dvl_address address;
	size_t room;
	int err;

	if (!len || (*len && !name))
		return reject(-FI_EINVAL, "there is no place for the address");
	room = *len;
	*len = sizeof(address);
	if (!room)
		return -FI_ETOOSMALL;
	domain_lock(ep->domain);
	err = need_link(ep, true);
	if (!err)
		dvl_get_address(ep->link, &address);
	domain_unlock(ep->domain);
	if (err)
		return err;
	memcpy(name, &address, MIN(room, sizeof(address)));
	return room < sizeof(address) ? -FI_ETOOSMALL : 0;
}

/* The value of an option that is one of our limits, or 0. */
static size_t limit_of(int option)
{
	switch (option) {
	case OPTION_MAX_MSG_SIZE ... OPTION_MAX_RMA_SIZE:
		return MAX_MESSAGE_SIZE;
	case OPTION_INJECT_MSG_SIZE ... OPTION_INJECT_RMA_SIZE:
		return INJECT_SIZE;
	case OPTION_MAX_ATOMIC_SIZE:
	case OPTION_INJECT_ATOMIC_SIZE:
		return ATOMIC_SIZE;
	default:
		return 0;
	}
}

static int get_option(struct fid *fid, int level, int option, void *value, size_t *len)
{
	const struct endpoint *ep = (struct endpoint *)fid;
	const size_t size = limit_of(option) ?: ep->min_multi_recv;
	const size_t room = len ? *len : 0;

	if (level != FI_OPT_ENDPOINT || (option != FI_OPT_MIN_MULTI_RECV && !limit_of(option)))
		return -FI_ENOPROTOOPT;
	if (!len || !value)
		return reject(-FI_EINVAL, "there is no place for the option's value");
	*len = sizeof(size);
	if (room < sizeof(size))
		return -FI_ETOOSMALL;
	memcpy(value, &size, sizeof(size));
	return 0;
}

static int set_option(struct fid *fid, int level, int option, const void *value, size_t len)
{
	struct endpoint *ep = (struct endpoint *)fid;
	const bool is_switch = option == OPTION_SHARED_MEMORY_PERMITTED;
	size_t size = 0;
	int err = 0;

	if (level != FI_OPT_ENDPOINT ||
	    (option != FI_OPT_MIN_MULTI_RECV && !is_switch && !limit_of(option)))
		return -FI_ENOPROTOOPT;
	if (!value || len != (is_switch ? sizeof(bool) : sizeof(size)))
		return reject(-FI_EINVAL, "the option %d cannot have %zu bytes", option, len);
	memcpy(&size, value, len);
	domain_lock(ep->domain);
	if (option == FI_OPT_MIN_MULTI_RECV)
		ep->min_multi_recv = size;
	else if (is_switch && ep->link)
		err = reject(-FI_EOPBADSTATE, "the endpoint already has its address");
	else if (is_switch)
		ep->no_shm = !size;
	else if (size > limit_of(option))
		err = reject(-FI_EINVAL, "the option %d is %zu, and its limit is %zu", option, size,
			     limit_of(option));
	domain_unlock(ep->domain);
	return err;
}

static struct fi_ops endpoint_fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_ep endpoint_ops = {
	.size = END_OF(struct fi_ops_ep, tx_size_left),
	.cancel = cancel_operation,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = UNSUPPORTED,
	.rx_ctx = UNSUPPORTED,
	.rx_size_left = UNSUPPORTED,
	.tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = UNSUPPORTED,
	.getname = get_name,
	.getpeer = UNSUPPORTED,
	.connect = UNSUPPORTED,
	.listen = UNSUPPORTED,
	.accept = UNSUPPORTED,
	.reject = UNSUPPORTED,
	.shutdown = UNSUPPORTED,
	.join = UNSUPPORTED,
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		  void *context)
{
	struct endpoint *ep;

	if (!info || !out)
		return reject(-FI_EINVAL, "an endpoint needs an fi_info from fi_getinfo()");
	if (!info_fits_endpoint(info))
		return reject(-FI_EINVAL, "%s", own_error()->text);
	ep = calloc(1, sizeof(*ep));
	if (!ep || !operations_open(ep)) {
		free(ep);
		return reject_memory();
	}
	ep->fid = (struct fid_ep){ .fid = { FI_CLASS_EP, context, &endpoint_fid_ops },
				   .ops = &endpoint_ops,
				   .cm = &cm_ops,
				   .msg = &msg_ops,
				   .rma = &rma_ops,
				   .tagged = &tagged_ops,
				   .atomic = &atomic_ops };
	ep->domain = (struct domain *)domain;
	ep->caps = implied_caps(info->caps);
	ep->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	ep->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
	domain_count_user(ep->domain, 1);
	*out = &ep->fid;
	return 0;
}
