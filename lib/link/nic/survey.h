/* SPDX-License-Identifier: BSD-2-Clause */
/* What a host's RDMA devices are and where they sit, for the choice among them. */
#ifndef LINK_SURVEY_H
#define LINK_SURVEY_H

#include <common/list.h>
#include <common/port.h>
#include <dverbs/direct.h>
#include <dverbs/link.h>

struct candidate {
	struct ibv_device *device;
	struct ibv_context *context; /* NULL until it is examined, or if it does not open */
	struct port port;
	enum dv_nic kind;
	uint32_t gbps;
	int numa_node; /* negative if it is not known */
	int rail;      /* negative unless it is chosen */
	bool has_dc;
	struct list link;
	char why[sizeof(((struct dvl_nic *)0)->why)];
};

struct survey {
	struct dv_queues_attr path; /* what the attributes and the environment set */
	union ibv_gid gid;
	struct ibv_device **devices;
	struct candidate *list; /* in the order of their names, so alike on all hosts */
	int count;
	struct list left; /* those that have not been passed over */
};

/* Lists the devices, and opens none. Call survey_end() also after a failure. */
int survey_begin(struct survey *survey, const struct dvl_attr *attr);
void survey_end(struct survey *survey);

__attribute__((format(printf, 2, 3))) void pass_over(struct candidate *nic, const char *format,
						     ...);

/* Opens the device and chooses its port. A failure also passes it over. */
int examine(const struct survey *survey, struct candidate *nic);

/* Passes it over if it refuses DC, which nothing but an attempt tells. Other failures return. */
int probe_dc(struct candidate *nic);

/* Settings that lead dv_queues_create() to the port that was chosen. */
struct dv_queues_attr path_of(const struct candidate *nic);

/* Equal for ports that can reach each other, as far as a port can know. */
uint16_t network_of(const struct candidate *nic);
/* One string for all subnets and partitions of InfiniBand. */
const char *network_name(uint16_t network);

/* place.c: a CPU or a PCI device that NICs should be near to. */
struct place {
	char *pci_path; /* in sysfs, to be freed; NULL for a CPU */
	int numa_node;
	char name[32];
};

/* That of the PCI device at @address or in the environment, or else that of this thread. */
int find_place(const char *address, struct place *place);
/* Grows with each bridge that they share. 0 on another NUMA node. */
int nearness(const struct candidate *nic, const struct place *place);
bool is_virtual_function_of(const struct candidate *nic, const struct candidate *other);

#endif
