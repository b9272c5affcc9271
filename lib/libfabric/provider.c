/* SPDX-License-Identifier: BSD-2-Clause */
/* The entry point, the settings, and the fabric. */
#include <stdarg.h>
#include <stdio.h>

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include <common/setting.h>

#include "queues.h"

/* libfabric offers us no caller that asks for a later interface than this, the newest tested. */
#define NEWEST_INTERFACE FI_VERSION(2, 6)

static struct fi_provider provider;

void log_error(const char *function, int line)
{
	if (fi_log_enabled(&provider, FI_LOG_WARN, FI_LOG_CORE))
		fi_log(&provider, FI_LOG_WARN, FI_LOG_CORE, function, line, "%s\n",
		       own_error()->text);
}

void log_info(const char *format, ...)
{
	char text[ERROR_DATA_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	FI_INFO(&provider, FI_LOG_CORE, "%s\n", text);
}

ssize_t not_supported(void)
{
	return -FI_ENOSYS;
}

bool grow_array(void *array_address, size_t *capacity, size_t wanted, size_t item_size)
{
	const size_t larger = MAX(wanted, 2 * *capacity);
	char *items;

	if (wanted <= *capacity)
		return true;
	memcpy(&items, array_address, sizeof(items));
	items = reallocarray(items, larger, item_size);
	if (!items)
		return false;
	memset(items + *capacity * item_size, 0, (larger - *capacity) * item_size);
	memcpy(array_address, &items, sizeof(items));
	*capacity = larger;
	return true;
}

int open_link(struct dvl_endpoint **link, struct dvl_attr attr)
{
	const int shm = read_switch("FI_DVLINK_SHM", true);
	size_t len;
	int err;

	if (shm < 0)
		return reject(-FI_EINVAL, "%s", own_error()->text);
	attr.size = sizeof(attr);
	attr.flags |= shm ? 0 : DVL_NO_SHM;
	if (!attr.share_with)
		attr.nics = read_setting("FI_DVLINK_NICS", &len);
	err = dvl_open(link, &attr);
	return err ? reject_as_link(err) : 0;
}

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = (struct fabric *)fid;

	if (fabric->users)
		return reject(-FI_EBUSY, "the fabric still has %u domains and EQs", fabric->users);
	free(fabric);
	return 0;
}

static int open_domain_with_flags(struct fid_fabric *fabric, struct fi_info *info,
				  struct fid_domain **out, uint64_t flags, void *context)
{
	return flags ? reject_flags(flags, 0) : domain_open(fabric, info, out, context);
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = domain_open,
	.passive_ep = UNSUPPORTED,
	.eq_open = eq_open,
	.wait_open = UNSUPPORTED,
	.trywait = try_wait,
	.domain2 = open_domain_with_flags,
};

bool is_our_fabric(const struct fid_fabric *fabric)
{
	return fabric->ops == &fabric_ops;
}

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct fabric *fabric;

	if (attr->name && strcasecmp(attr->name, PROVIDER_NAME) != 0)
		return reject(-FI_ENODATA, "there is no fabric '%s'", attr->name);
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return reject_memory();
	fabric->fid = (struct fid_fabric){ .fid = { FI_CLASS_FABRIC, context, &fabric_fid_ops },
					   .ops = &fabric_ops,
					   .api_version = attr->api_version };
	*out = &fabric->fid;
	return 0;
}

FI_EXT_INI;

FI_EXT_INI
{
	provider.name = PROVIDER_NAME;
	provider.version = FI_VERSION(DVERBS_MAJOR, DVERBS_MINOR);
	provider.fi_version = MIN(fi_version(), NEWEST_INTERFACE);
	provider.getinfo = get_info;
	provider.fabric = fabric_open;
	fi_param_define(&provider, "shm", FI_PARAM_BOOL,
			"Reach peers on this host through shared memory (default: yes)");
	fi_param_define(&provider, "nics", FI_PARAM_STRING,
			"The NICs to use, as efa_0,efa_1 (default: those nearest to the CPU)");
	return &provider;
}
