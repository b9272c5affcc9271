/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/hosts.h>

#include <stddef.h>

/* udev names an EFA device after its PCI address. */
#define EFA(spec, count, first_bus)                                   \
	{                                                             \
		spec, count, first_bus, SIM_BESIDE_GPU, "rdmap", "s0" \
	}

static const struct sim_nic_group p5[] = {
	EFA("efa", 4, 79),	   EFA("efa", 4, 96),	      EFA("efa", 4, 113),
	EFA("efa", 4, 130),	   EFA("efa:numa=1", 4, 147), EFA("efa:numa=1", 4, 164),
	EFA("efa:numa=1", 4, 181), EFA("efa:numa=1", 4, 198), { 0 },
};

/*
 * The ConnectX ports manage the NVLink switches, and lead to no other host. The EFA devices are
 * 0xefa2, the latest that the stock provider of rdma-core 44 takes.
 */
static const struct sim_nic_group p6[] = {
	{ "mlx5:gbps=100", 2, 115, SIM_ON_ROOT_BUS, "ibp", "s0f0" },
	EFA("efa2:gbps=400", 2, 79),
	EFA("efa2:gbps=400", 2, 96),
	EFA("efa2:gbps=400:numa=1", 2, 122),
	EFA("efa2:gbps=400:numa=1", 2, 132),
	{ 0 },
};

/* A program that takes the first device, or the first of its kind, makes a bad choice. */
static const struct sim_nic_group mixed[] = {
	{ "mlx5-roce:gbps=25", 1, 0x17, SIM_ON_ROOT_BUS, NULL, NULL },
	{ "mlx5:down=1", 1, 0x31, SIM_ON_ROOT_BUS, NULL, NULL },
	{ "mlx5", 1, 0x4b, SIM_ON_ROOT_BUS, NULL, NULL },
	{ "mlx5:vf=1", 1, 0x4c, SIM_PART_OF_LAST, NULL, NULL },
	{ "mlx5:numa=1", 1, 0x98, SIM_ON_ROOT_BUS, NULL, NULL },
	{ "mlx5:gbps=100:subnet=1:numa=1", 1, 0xb1, SIM_ON_ROOT_BUS, NULL, NULL },
	{ "mlx5-roce:numa=1", 1, 0xca, SIM_ON_ROOT_BUS, NULL, NULL },
	{ 0 },
};

const struct sim_host sim_hosts[] = {
	{ "p5", "a host: 32 EFA devices on two NUMA nodes", p5 },
	{ "p6", "a host: 8 EFA devices, and 2 ConnectX whose names come first", p6 },
	{ "mixed", "a host: InfiniBand and RoCE, with a port down and a virtual function", mixed },
	{ 0 },
};
