/* SPDX-License-Identifier: BSD-2-Clause */
#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <ucp/api/ucp.h>

#include "side.h"

struct side {
	ucp_worker_h worker;
	ucp_ep_h ep;
	ucp_request_param_t sends, receives;
	unsigned int pending;
};

static void check(ucs_status_t status)
{
	if (status != UCS_OK)
		errx(1, "UCX: %s", ucs_status_string(status));
}

static void sent(void *request, ucs_status_t status, void *side)
{
	check(status);
	((struct side *)side)->pending--;
	ucp_request_free(request);
}

static void received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
		     void *side)
{
	sent(request, status, side);
}

struct side *side_open(const char *transport, struct side_address *own)
{
	const ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				      .features = UCP_FEATURE_TAG };
	const ucp_worker_params_t alone = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
					    .thread_mode = UCS_THREAD_MODE_SINGLE };
	struct side *side = calloc(1, sizeof(*side));
	ucp_address_t *address;
	ucp_context_h context;
	size_t len;

	setenv("UCX_TLS", transport, true);
	check(ucp_init(&params, NULL, &context));
	check(ucp_worker_create(context, &alone, &side->worker));
	check(ucp_worker_get_address(side->worker, &address, &len));
	if (len > sizeof(*own))
		errx(1, "UCX has an address of %zu bytes", len);
	memcpy(own, address, len);
	side->sends = side->receives = (ucp_request_param_t){
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
		.user_data = side,
	};
	side->sends.cb.send = sent;
	side->receives.cb.recv = received;
	return side;
}

void side_connect(struct side *side, const struct side_address *other)
{
	const ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
					 .address = (const ucp_address_t *)other };

	check(ucp_ep_create(side->worker, &params, &side->ep));
}

static void started(struct side *side, ucs_status_ptr_t request)
{
	if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request));
	side->pending += request != NULL;
}

void side_send(struct side *side, const void *buf, size_t len, uint64_t tag)
{
	started(side, ucp_tag_send_nbx(side->ep, buf, len, tag, &side->sends));
}

void side_recv(struct side *side, void *buf, size_t len, uint64_t tag)
{
	started(side, ucp_tag_recv_nbx(side->worker, buf, len, tag, UINT64_MAX, &side->receives));
}

unsigned int side_poll(struct side *side)
{
	ucp_worker_progress(side->worker);
	return side->pending;
}

void side_close(struct side *side)
{
	ucp_worker_destroy(side->worker);
	free(side);
}
