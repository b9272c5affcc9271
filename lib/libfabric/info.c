/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo(): what we offer, whether that meets a program's hints, and the answer cut to them. */
#include <ctype.h>

#include "endpoint.h"

#define PLACE_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (MESSAGE_CAPS | MEMORY_CAPS | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS                                                                    \
	(MESSAGE_CAPS | MEMORY_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | \
	 FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR)
#define ALL_CAPS (TX_CAPS | RX_CAPS | PLACE_CAPS)
#define ORDERS                                                                            \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | \
	 FI_ORDER_ATOMIC_WAW)
#define MR_MODE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define EVERY_TAG_BIT UINT64_C(0xaaaaaaaaaaaaaaaa) /* 64 fields of one bit */

/* Names that not every release of the headers has. */
enum {
	MR_MODE_BASIC = 1, /* stands for MR_MODE, and is all that a caller before 1.5 knows */
	MR_MODE_SCALABLE = 2,
};
#define GETINFO_RESCAN (UINT64_C(1) << 35)

static const struct fi_tx_attr tx_offer = {
	.caps = TX_CAPS,
	.msg_order = ORDERS,
	.inject_size = INJECT_SIZE,
	.size = QUEUE_SIZE,
	.iov_limit = IOV_LIMIT,
	.rma_iov_limit = RMA_IOV_LIMIT,
};

static const struct fi_rx_attr rx_offer = {
	.caps = RX_CAPS,
	.msg_order = ORDERS,
	.size = QUEUE_SIZE,
	.iov_limit = IOV_LIMIT,
};

static const struct fi_ep_attr ep_offer = {
	.type = FI_EP_RDM,
	.protocol = FI_PROV_SPECIFIC | 0x64766c, /* "dvl" */
	.protocol_version = CONTROL_VERSION,
	.max_msg_size = MAX_MESSAGE_SIZE,
	.max_order_raw_size = ATOMIC_SIZE,
	.max_order_war_size = ATOMIC_SIZE,
	.max_order_waw_size = ATOMIC_SIZE,
	.mem_tag_format = EVERY_TAG_BIT,
	.tx_ctx_cnt = 1,
	.rx_ctx_cnt = 1,
};

static const struct fi_domain_attr domain_offer = {
	.threading = FI_THREAD_SAFE,
	.control_progress = FI_PROGRESS_AUTO,
	.data_progress = FI_PROGRESS_MANUAL,
	.resource_mgmt = FI_RM_ENABLED,
	.av_type = FI_AV_TABLE,
	.mr_key_size = sizeof(uint64_t),
	.cq_data_size = sizeof(uint32_t),
	.cq_cnt = 1024,
	.ep_cnt = 256,
	.tx_ctx_cnt = 256,
	.rx_ctx_cnt = 256,
	.max_ep_tx_ctx = 1,
	.max_ep_rx_ctx = 1,
	.cntr_cnt = 1024,
	.mr_iov_limit = 1,
	.max_err_data = ERROR_DATA_SIZE,
	.mr_cnt = MAX_REGIONS,
};

/* Each check leaves a text if it fails. */
#define DECLINE(...) (leave_error(FI_ENODATA, __VA_ARGS__), false)
#define AT_MOST(part, field) at_most(#part "_attr->" #field, asked->field, part##_offer.field)

static bool at_most(const char *name, size_t asked, size_t limit)
{
	return asked <= limit || DECLINE("%s is %zu, and the limit is %zu", name, asked, limit);
}

static bool among(const char *name, uint64_t asked, uint64_t offered, enum fi_type type)
{
	const uint64_t lacking = asked & ~offered;
	char names[ERROR_DATA_SIZE / 2];

	return !lacking ||
	       DECLINE("%s has %#llx, which is not supported: %s", name, lacking & ~0ULL,
		       fi_tostr_r(names, sizeof(names), &lacking, type));
}

static bool is_our_name(const char *what, const char *name)
{
	return !name || !strcasecmp(name, PROVIDER_NAME) ||
	       DECLINE("the %s is called " PROVIDER_NAME ", not '%s'", what, name);
}

/* Programs often give one set of capabilities for both directions, so either may name any. */
static bool tx_fits(const struct fi_tx_attr *asked)
{
	return among("tx_attr->caps", asked->caps, ALL_CAPS, FI_TYPE_CAPS) &&
	       among("tx_attr->op_flags", asked->op_flags, TX_OP_FLAGS, FI_TYPE_OP_FLAGS) &&
	       among("tx_attr->msg_order", asked->msg_order, ORDERS, FI_TYPE_MSG_ORDER) &&
	       among("tx_attr->comp_order", asked->comp_order, 0, FI_TYPE_MSG_ORDER) &&
	       AT_MOST(tx, inject_size) && AT_MOST(tx, size) && AT_MOST(tx, iov_limit) &&
	       AT_MOST(tx, rma_iov_limit);
}

static bool rx_fits(const struct fi_rx_attr *asked)
{
	return among("rx_attr->caps", asked->caps, ALL_CAPS, FI_TYPE_CAPS) &&
	       among("rx_attr->op_flags", asked->op_flags, RX_OP_FLAGS, FI_TYPE_OP_FLAGS) &&
	       among("rx_attr->msg_order", asked->msg_order, ORDERS, FI_TYPE_MSG_ORDER) &&
	       among("rx_attr->comp_order", asked->comp_order, 0, FI_TYPE_MSG_ORDER) &&
	       AT_MOST(rx, size) && AT_MOST(rx, iov_limit);
}

static bool ep_fits(const struct fi_ep_attr *asked)
{
	if (asked->type != FI_EP_UNSPEC && asked->type != FI_EP_RDM)
		return DECLINE("ep_attr->type is %d, and only FI_EP_RDM is supported", asked->type);
	if (asked->protocol && asked->protocol != ep_offer.protocol)
		return DECLINE("ep_attr->protocol is %#x, and ours is %#x", asked->protocol,
			       ep_offer.protocol);
	return AT_MOST(ep, protocol_version) && AT_MOST(ep, max_msg_size) &&
	       AT_MOST(ep, max_order_raw_size) && AT_MOST(ep, max_order_war_size) &&
	       AT_MOST(ep, max_order_waw_size) && AT_MOST(ep, tx_ctx_cnt) &&
	       AT_MOST(ep, rx_ctx_cnt) && AT_MOST(ep, auth_key_size);
}

bool info_fits_domain(const struct fi_domain_attr *asked)
{
	if (asked->domain && !is_our_domain(asked->domain))
		return DECLINE("domain_attr->domain belongs to another provider");
	if (asked->data_progress == FI_PROGRESS_AUTO)
		return DECLINE(
			"domain_attr->data_progress is FI_PROGRESS_AUTO, and ours is manual");
	return is_our_name("domain", asked->name) &&
	       at_most("domain_attr->threading", asked->threading, FI_THREAD_ENDPOINT) &&
	       at_most("domain_attr->resource_mgmt", asked->resource_mgmt, FI_RM_ENABLED) &&
	       AT_MOST(domain, av_type) &&
	       among("domain_attr->caps", asked->caps, PLACE_CAPS, FI_TYPE_CAPS) &&
	       AT_MOST(domain, mr_key_size) && AT_MOST(domain, cq_data_size) &&
	       AT_MOST(domain, cq_cnt) && AT_MOST(domain, ep_cnt) && AT_MOST(domain, tx_ctx_cnt) &&
	       AT_MOST(domain, rx_ctx_cnt) && AT_MOST(domain, max_ep_tx_ctx) &&
	       AT_MOST(domain, max_ep_rx_ctx) && AT_MOST(domain, max_ep_stx_ctx) &&
	       AT_MOST(domain, max_ep_srx_ctx) && AT_MOST(domain, cntr_cnt) &&
	       AT_MOST(domain, mr_iov_limit) && AT_MOST(domain, auth_key_size) &&
	       AT_MOST(domain, max_err_data) && AT_MOST(domain, mr_cnt);
}

static bool fabric_fits(const struct fi_fabric_attr *asked)
{
	if (asked->fabric && !is_our_fabric(asked->fabric))
		return DECLINE("fabric_attr->fabric belongs to another provider");
	return is_our_name("fabric", asked->name);
}

static bool addresses_fit(const struct fi_info *hints)
{
	if (hints->addr_format != FI_FORMAT_UNSPEC)
		return DECLINE("addr_format is %u, and our addresses are opaque",
			       hints->addr_format);
	if (hints->src_addr)
		return DECLINE("src_addr is set, and an endpoint chooses its own address");
	if (hints->dest_addr && hints->dest_addrlen != sizeof(struct dvl_address))
		return DECLINE("dest_addrlen is %zu, and our addresses have %zu bytes",
			       hints->dest_addrlen, sizeof(struct dvl_address));
	return true;
}

bool info_fits_endpoint(const struct fi_info *info)
{
	if ((info->caps & (FI_SOURCE | FI_SOURCE_ERR)) == FI_SOURCE_ERR)
		return DECLINE("caps has FI_SOURCE_ERR without FI_SOURCE");
	return among("caps", info->caps, ALL_CAPS, FI_TYPE_CAPS) &&
	       (!info->ep_attr || ep_fits(info->ep_attr)) &&
	       (!info->tx_attr || tx_fits(info->tx_attr)) &&
	       (!info->rx_attr || rx_fits(info->rx_attr));
}

/* The mr_mode of an answer with RMA or atomics, or 0 if the caller cannot follow our rules. */
static int mr_mode_for(uint32_t version, const struct fi_info *hints)
{
	const int known = hints->domain_attr ? hints->domain_attr->mr_mode : MR_MODE;

	if (FI_VERSION_LT(version, FI_VERSION(1, 5)))
		return known == MR_MODE_SCALABLE ? 0 : MR_MODE_BASIC;
	if ((known & MR_MODE) == MR_MODE)
		return MR_MODE;
	/* MPICH 4.3 asks for that, and then looks only for the bits that it stands for. */
	return known & MR_MODE_BASIC ? MR_MODE_BASIC | MR_MODE : 0;
}

static uint64_t caps_asked(const struct fi_info *hints)
{
	return hints->caps | (hints->tx_attr ? hints->tx_attr->caps : 0) |
	       (hints->rx_attr ? hints->rx_attr->caps : 0);
}

static bool hints_fit(uint32_t version, const struct fi_info *hints)
{
	if (!info_fits_endpoint(hints) || !addresses_fit(hints) ||
	    (hints->domain_attr && !info_fits_domain(hints->domain_attr)) ||
	    (hints->fabric_attr && !fabric_fits(hints->fabric_attr)))
		return false;
	if (caps_asked(hints) & MEMORY_CAPS && !mr_mode_for(version, hints))
		return DECLINE("RMA and atomics need FI_MR_VIRT_ADDR, FI_MR_ALLOCATED and "
			       "FI_MR_PROV_KEY in domain_attr->mr_mode");
	return true;
}

uint64_t implied_caps(uint64_t caps)
{
	if (!(caps & (MESSAGE_CAPS | MEMORY_CAPS)))
		caps |= MESSAGE_CAPS | MEMORY_CAPS;
	if (caps & MESSAGE_CAPS && !(caps & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	if (caps & MEMORY_CAPS && !(caps & MEMORY_MODIFIERS))
		caps |= MEMORY_MODIFIERS;
	return caps;
}

/* Whether a list such as "tcp,dvlink" names us. One that starts with ^ names what is unwanted. */
static bool lists_us(const char *list)
{
	const size_t len = strlen(PROVIDER_NAME);

	if (!list || *list == '^')
		return false;
	for (const char *at = list; (at = strcasestr(at, PROVIDER_NAME)); at += len)
		if ((at == list || strchr(",; \t", at[-1])) && !isalnum((unsigned char)at[len]))
			return true;
	return false;
}

/* A provider that answers everyone can be picked by a job that never meant to use it. */
static bool is_asked_by_name(const struct fi_info *hints)
{
	const struct fi_fabric_attr *fabric = hints->fabric_attr;

	return lists_us(getenv("FI_PROVIDER")) ||
	       (fabric && (lists_us(fabric->prov_name) || lists_us(fabric->name)));
}

/* Whom an endpoint can reach, found by opening one. 0 if none opens. */
static uint64_t reachable_places(bool rescan)
{
	static _Atomic uint64_t known;
	struct dvl_info info = { .size = sizeof(info) };
	struct dvl_endpoint *link;

	if (known && !rescan)
		return known;
	if (open_link(&link, (struct dvl_attr){ .flags = DVL_NO_WAIT, .recv_depth = 16 }))
		return 0;
	dvl_query(link, DVL_ANY_PEER, &info);
	dvl_close(link);
	known = info.transports & ~DVL_OVER_SHM ? PLACE_CAPS : FI_LOCAL_COMM;
	return known;
}

/*
 * FI_REMOTE_COMM is offered only with a NIC, but never refused: Open MPI demands it of a job on one
 * host too. Inserting an address that cannot be reached then fails with the reason.
 */
static uint64_t caps_for(const struct fi_info *hints, int mr_mode, uint64_t places)
{
	const uint64_t asked = caps_asked(hints);
	uint64_t caps = implied_caps(asked ?: FI_DIRECTED_RECV | FI_SOURCE) | places;

	if (!mr_mode)
		caps &= ~(MEMORY_CAPS | MEMORY_MODIFIERS);
	if (caps & FI_MSG && caps & FI_RECV)
		caps |= FI_MULTI_RECV;
	return caps | (hints->domain_attr ? hints->domain_attr->caps : 0);
}

static void follow_domain_hints(struct fi_domain_attr *attr, const struct fi_domain_attr *asked)
{
	attr->domain = asked->domain;
	attr->threading = asked->threading ?: attr->threading;
	attr->control_progress = asked->control_progress ?: attr->control_progress;
	attr->resource_mgmt = asked->resource_mgmt ?: attr->resource_mgmt;
	attr->av_type = asked->av_type ?: attr->av_type;
}

static void follow_hints(struct fi_info *info, const struct fi_info *hints)
{
	if (hints->tx_attr) {
		info->tx_attr->op_flags = hints->tx_attr->op_flags;
		if (hints->tx_attr->caps)
			info->tx_attr->caps &= implied_caps(hints->tx_attr->caps);
	}
	if (hints->rx_attr)
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
	/* Any layout of fields works. A shorter one is met by our fields of one bit. */
	if (hints->ep_attr && hints->ep_attr->mem_tag_format >> 63)
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	if (hints->domain_attr)
		follow_domain_hints(info->domain_attr, hints->domain_attr);
	if (hints->fabric_attr)
		info->fabric_attr->fabric = hints->fabric_attr->fabric;
}

static bool add_names(struct fi_info *info, const struct fi_info *hints)
{
	info->fabric_attr->name = strdup(PROVIDER_NAME);
	info->domain_attr->name = strdup(PROVIDER_NAME);
	if (hints->dest_addr) {
		info->dest_addr = malloc(hints->dest_addrlen);
		if (!info->dest_addr)
			return false;
		memcpy(info->dest_addr, hints->dest_addr, hints->dest_addrlen);
		info->dest_addrlen = hints->dest_addrlen;
	}
	return info->fabric_attr->name && info->domain_attr->name;
}

/* libfabric allocates, since its structs may be longer than those of our headers. */
static int answer(uint32_t version, const struct fi_info *hints, uint64_t places,
		  struct fi_info **out)
{
	const int mr_mode = mr_mode_for(version, hints);
	struct fi_info *info = fi_allocinfo();

	if (!info)
		return reject_memory();
	*info->tx_attr = tx_offer;
	*info->rx_attr = rx_offer;
	*info->ep_attr = ep_offer;
	*info->domain_attr = domain_offer;
	info->caps = caps_for(hints, mr_mode, places);
	info->tx_attr->caps &= info->caps;
	info->rx_attr->caps &= info->caps;
	info->domain_attr->caps = info->caps & PLACE_CAPS;
	info->domain_attr->mr_mode = mr_mode;
	follow_hints(info, hints);
	if (!add_names(info, hints)) {
		fi_freeinfo(info);
		return reject_memory();
	}
	*out = info;
	return 0;
}

int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info)
{
	static const struct fi_info no_hints;
	uint64_t places;

	hints = hints ?: &no_hints;
	/* Other flags are libfabric's own: a utility provider is looking for one to run on. */
	if (flags & ~(FI_SOURCE | FI_NUMERICHOST | GETINFO_RESCAN))
		return -FI_ENODATA;
	if (!is_asked_by_name(hints)) {
		log_info("declined: neither FI_PROVIDER nor fabric_attr->prov_name names us");
		return -FI_ENODATA;
	}
	if (node || service)
		return reject(-FI_ENODATA,
			      "declined: a node or service is given, and our addresses "
			      "come from fi_getname() alone");
	if (!hints_fit(version, hints))
		return reject(-FI_ENODATA, "declined: %s", own_error()->text);
	places = reachable_places(flags & GETINFO_RESCAN);
	return places ? answer(version, hints, places, info) : -FI_ENODATA;
}
