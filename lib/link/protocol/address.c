/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks an address, and fits an endpoint's rails into its 64 bytes. */
#include <lib/link/nic/devices.h>
#include <lib/link/protocol/peer.h>

enum {
	RAIL_BYTES = sizeof(struct wire_rail),
};

static const char *transport_names(uint8_t transports)
{
	static const char *const names[] = {
		"nothing", "shared memory",	     "EFA", "shared memory and EFA",
		"mlx5",	   "shared memory and mlx5",
	};

	return transports < ARRAY_SIZE(names) ? names[transports] : "an unknown transport";
}

static bool fits(const struct wire_address *address)
{
	const size_t each = __builtin_popcount(address->varying);

	return !((address->common | address->varying) >> RAIL_BYTES) &&
	       __builtin_popcount(address->common) + each * __builtin_popcount(address->rails) <=
		       sizeof(address->packed);
}

int address_check(const struct dvl_endpoint *ep, const struct wire_address *address)
{
	if (address->magic != WIRE_MAGIC)
		return refuse(-EPROTO, "this is not a dvlink address: it starts with %#06x",
			      address->magic);
	if (address->version != WIRE_VERSION)
		return refuse(-EPROTO,
			      "the address has version %u of dvlink's protocol, and this library "
			      "speaks version %u",
			      address->version, WIRE_VERSION);
	if (!address->id || !fits(address))
		return refuse(-EPROTO, "the address is damaged");
	if (!(address->transports & ep->address.transports))
		return refuse(-EHOSTUNREACH, "the peer has %s, and this endpoint has %s",
			      transport_names(address->transports),
			      transport_names(ep->address.transports));
	return 0;
}

static uint8_t byte_of(const struct wire_rail *rail, size_t at)
{
	return ((const uint8_t *)rail)[at];
}

/* Leaves @address as it was if the rails in @mask do not fit. */
static void try_to_pack(struct wire_address *address, const struct wire_rail *rails, uint8_t mask)
{
	const struct wire_rail *first = &rails[__builtin_ctz(mask)];
	struct wire_address trial = *address;
	uint8_t *to = memset(trial.packed, 0, sizeof(trial.packed));

	trial.rails = mask;
	trial.common = trial.varying = 0;
	for (size_t at = 0; at < RAIL_BYTES; at++) {
		FOR_EACH_BIT(i, mask)
			trial.varying |= (byte_of(&rails[i], at) != byte_of(first, at)) << at;
		trial.common |= (byte_of(first, at) && !(trial.varying >> at)) << at;
	}
	if (!fits(&trial))
		return;
	FOR_EACH_BIT(at, trial.common)
		*to++ = byte_of(first, at);
	FOR_EACH_BIT(i, mask)
		FOR_EACH_BIT(at, trial.varying)
			*to++ = byte_of(&rails[i], at);
	*address = trial;
}

void address_pack(struct wire_address *address, const struct wire_rail rails[MAX_RAILS],
		  uint8_t preferred)
{
	address->rails = 0;
	FOR_EACH_BIT(turn, preferred | (~preferred & ALL_RAILS) << MAX_RAILS)
		if (rails[turn % MAX_RAILS].mtu)
			try_to_pack(address, rails, address->rails | 1 << turn % MAX_RAILS);
}

void address_unpack(const struct wire_address *address, struct wire_rail rails[MAX_RAILS])
{
	const uint8_t *varying = address->packed + __builtin_popcount(address->common);

	memset(rails, 0, MAX_RAILS * sizeof(*rails));
	FOR_EACH_BIT(i, address->rails) {
		const uint8_t *common = address->packed;
		uint8_t *bytes = (uint8_t *)&rails[i];

		FOR_EACH_BIT(at, address->common)
			bytes[at] = *common++;
		FOR_EACH_BIT(at, address->varying)
			bytes[at] = *varying++;
	}
}
