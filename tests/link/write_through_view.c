/* SPDX-License-Identifier: BSD-2-Clause */
/* With WRITE defined this must not compile: a received packet is only to be read. */
#include <lib/link/protocol/peer.h>

uint8_t first_byte(struct packet *packet);
uint8_t first_byte(struct packet *packet)
{
#ifdef WRITE
	packet->body[0] = 0;
#endif
	return packet->body[0];
}
