/* SPDX-License-Identifier: BSD-2-Clause */
/* Needs libdvlink, which has to find libdverbs by itself. */
#include <stdio.h>

#include <dverbs/link.h>

int main(void)
{
	const struct dvl_attr attr = { .size = sizeof(attr), .flags = DVL_NO_NIC };
	struct dvl_endpoint *endpoint;

	if (dvl_open(&endpoint, &attr)) {
		puts(dvl_last_error());
		return 1;
	}
	dvl_close(endpoint);
	puts("opened an endpoint");
	return 0;
}
