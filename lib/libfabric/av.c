/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Address vectors. A table and a map are the same here: an index. Each endpoint translates it to
 * its own number for the peer, since dvlink merges duplicates and never reuses a number.
 */
#include <limits.h>
#include <stdio.h>

#include "endpoint.h"

static int check_address(const struct av *av, fi_addr_t address)
{
	if (address >= av->slot_count || !av->slots[address].used)
		return reject(-FI_EINVAL, "the address %#llx is not in the AV", address & ~0ULL);
	return 0;
}

int find_peer(const struct endpoint *ep, fi_addr_t address, dvl_peer *peer)
{
	if (check_address(ep->av, address))
		return -FI_EINVAL;
	*peer = ep->numbers[address + 1];
	if (*peer == DVL_UNKNOWN_PEER)
		return reject(-FI_EHOSTUNREACH, "the address %llu was refused by fi_enable()",
			      address & ~0ULL);
	return 0;
}

fi_addr_t address_of(const struct endpoint *ep, dvl_peer peer)
{
	if (peer >= ep->peer_slots || !ep->peers[peer].address_count)
		return FI_ADDR_NOTAVAIL;
	return ep->peers[peer].address;
}

static bool reserve_numbers(struct endpoint *ep, size_t address_count)
{
	const size_t before = ep->number_slots;

	if (!grow_array(&ep->numbers, &ep->number_slots, address_count + 1, sizeof(dvl_peer)))
		return false;
	for (size_t i = before; i < ep->number_slots; i++)
		ep->numbers[i] = i ? DVL_UNKNOWN_PEER : DVL_ANY_PEER;
	return true;
}

static int add_peer(struct endpoint *ep, fi_addr_t address)
{
	dvl_peer number;
	int err;

	if (!reserve_numbers(ep, address + 1))
		return reject_memory();
	err = dvl_insert(ep->link, &ep->av->slots[address].address, &number);
	if (err)
		return reject_as_link(err == -EPROTO ? -FI_EINVAL : err);
	if (!grow_array(&ep->peers, &ep->peer_slots, number + 1, sizeof(struct peer)))
		return reject_memory();
	if (!ep->peers[number].address_count++)
		ep->peers[number].address = address;
	ep->numbers[address + 1] = number;
	endpoint_choose_paths(ep);
	return 0;
}

static void remove_peer(struct endpoint *ep, fi_addr_t address)
{
	const dvl_peer number =
		address + 1 < ep->number_slots ? ep->numbers[address + 1] : DVL_UNKNOWN_PEER;
	struct peer *peer;

	if (number == DVL_UNKNOWN_PEER)
		return;
	ep->numbers[address + 1] = DVL_UNKNOWN_PEER;
	peer = &ep->peers[number];
	if (--peer->address_count) {
		for (peer->address = 0; ep->numbers[peer->address + 1] != number;)
			peer->address++;
		return;
	}
	free(peer->keys);
	*peer = (struct peer){ .forgotten = true };
	LIST_FOR_EACH(op, &ep->held, struct operation, link)
		if (op->peer == number)
			end_held(ep, op, -ECANCELED);
	/* An AV is a local matter: the peer may go on sending to us. */
	dvl_forget(ep->link, number);
}

/* The program was told that these addresses are good, so one that is not fails only when used. */
int peers_open(struct endpoint *ep)
{
	if (!reserve_numbers(ep, ep->av->slot_count))
		return reject_memory();
	for (fi_addr_t address = 0; address < ep->av->slot_count; address++)
		if (ep->av->slots[address].used && add_peer(ep, address) == -FI_ENOMEM)
			return -FI_ENOMEM;
	return 0;
}

void peers_close(struct endpoint *ep)
{
	for (size_t i = 0; i < ep->peer_slots; i++)
		free(ep->peers[i].keys);
	free(ep->peers);
	free(ep->numbers);
	ep->peers = NULL;
	ep->numbers = NULL;
	ep->peer_slots = ep->number_slots = 0;
}

static void remove_one(struct av *av, fi_addr_t address)
{
	LIST_FOR_EACH(ep, &av->endpoints, struct endpoint, in_av)
		remove_peer(ep, address);
	av->slots[address].used = false;
	av->first_free_slot = MIN(av->first_free_slot, address);
}

static int insert_one(struct av *av, const void *name, fi_addr_t *out)
{
	fi_addr_t address = av->first_free_slot;

	while (address < av->slot_count && av->slots[address].used)
		address++;
	av->first_free_slot = address;
	if (!grow_array(&av->slots, &av->slot_count, address + 1, sizeof(*av->slots)))
		return reject_memory();
	memcpy(&av->slots[address].address, name, sizeof(struct dvl_address));
	av->slots[address].used = true;
	LIST_FOR_EACH(ep, &av->endpoints, struct endpoint, in_av) {
		const int err = ep->enabled ? add_peer(ep, address) : 0;

		if (err) {
			remove_one(av, address);
			return err;
		}
	}
	*out = address;
	return 0;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addresses,
		     uint64_t flags, void *context)
{
	struct av *av = (struct av *)fid;
	int *errors = flags & FI_SYNC_ERR ? context : NULL;
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return reject_flags(flags, FI_MORE | FI_SYNC_ERR);
	if (count > INT_MAX || (count && (!names || (flags & FI_SYNC_ERR && !errors))))
		return reject(-FI_EINVAL, "%zu addresses at %p cannot be inserted", count, names);
	domain_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t address = FI_ADDR_NOTAVAIL;
		const int err = insert_one(av, (const struct dvl_address *)names + i, &address);

		inserted += !err;
		if (addresses)
			addresses[i] = address;
		if (errors)
			errors[i] = -err;
	}
	domain_unlock(av->domain);
	return inserted;
}

static int av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	struct av *av = (struct av *)fid;
	int err = 0;

	if (flags)
		return reject_flags(flags, 0);
	if (count && !addresses)
		return reject(-FI_EINVAL, "the list of %zu addresses is NULL", count);
	domain_lock(av->domain);
	for (size_t i = 0; !err && i < count; i++)
		err = check_address(av, addresses[i]);
	for (size_t i = 0; !err && i < count; i++)
		remove_one(av, addresses[i]);
	domain_unlock(av->domain);
	return err;
}

static int av_lookup(struct fid_av *fid, fi_addr_t address, void *name, size_t *len)
{
	struct av *av = (struct av *)fid;
	int err;

	if (!len || (*len && !name))
		return reject(-FI_EINVAL, "there is no place for the address");
	domain_lock(av->domain);
	err = check_address(av, address);
	if (!err) {
		if (*len)
			memcpy(name, &av->slots[address].address,
			       MIN(*len, sizeof(struct dvl_address)));
		*len = sizeof(struct dvl_address);
	}
	domain_unlock(av->domain);
	return err;
}

static const char *av_format(struct fid_av *fid, const void *name, char *buf, size_t *len)
{
	char text[sizeof(PROVIDER_NAME "://") + 2 * sizeof(struct dvl_address)];
	char *end = stpcpy(text, PROVIDER_NAME "://");

	for (size_t i = 0; i < sizeof(struct dvl_address); i++)
		end += sprintf(end, "%02x", ((const uint8_t *)name)[i]);
	*len = snprintf(buf, *len, "%s", text) + 1;
	return buf;
}

static int av_close(struct fid *fid)
{
	struct av *av = (struct av *)fid;
	const int err = domain_release(av->domain, &av->endpoint_count, "AV");

	if (err)
		return err;
	free(av->slots);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = FID_OPS(av_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_av av_ops = {
	.size = END_OF(struct fi_ops_av, av_set),
	.insert = av_insert,
	.insertsvc = UNSUPPORTED,
	.insertsym = UNSUPPORTED,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_format,
	.av_set = UNSUPPORTED,
};

bool is_our_av(const struct fid *fid)
{
	return fid->ops == &av_fid_ops;
}

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out, void *context)
{
	struct av *av;

	if (!attr || !out || attr->type > FI_AV_TABLE)
		return reject(-FI_EINVAL, "an AV needs attributes, with a type that exists");
	if (attr->name || attr->flags & FI_EVENT)
		return reject(-FI_ENOSYS, "an AV cannot be shared by name, or asynchronous");
	if (attr->flags & ~FI_SYMMETRIC)
		return reject_flags(attr->flags, FI_SYMMETRIC);
	av = calloc(1, sizeof(*av));
	if (!av)
		return reject_memory();
	attr->type = attr->type ?: FI_AV_TABLE;
	av->fid = (struct fid_av){ .fid = { FI_CLASS_AV, context, &av_fid_ops }, .ops = &av_ops };
	av->domain = (struct domain *)domain;
	list_init(&av->endpoints);
	domain_count_user(av->domain, 1);
	*out = &av->fid;
	return 0;
}
