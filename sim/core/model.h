/* SPDX-License-Identifier: BSD-2-Clause */
/* A simulated device, and what the model of a NIC implements. */
#ifndef SIM_CORE_MODEL_H
#define SIM_CORE_MODEL_H

#include <core/fault.h>
#include <core/region.h>
#include <core/task.h>
#include <core/verbs.h>
#include <protocol.h>

enum {
	SIM_MAX_GIDS = 16,
	SIM_MAX_PKEYS = 8,
	SIM_PORT = 1,	       /* every device has one port */
	SIM_LINK_DISABLED = 3, /* its physical states */
	SIM_LINK_UP = 5,
};

/* A value that `--sim PROFILE:name=value` sets: a uint64_t in the model's device struct. */
struct sim_setting {
	const char *name; /* NULL ends a table */
	size_t offset;
	uint64_t initial;
	uint64_t min;
	uint64_t max;
	const char *help;
	bool our_choice; /* no public source gives the initial value */
};

struct sim_profile {
	const char *name; /* NULL ends a table */
	const char *help;
	const char *settings; /* "name=value:name=value", on top of the initial values */
};

struct sim_gid {
	uint8_t raw[16]; /* all zero: an empty entry */
	uint32_t type;	 /* IB_UVERBS_GID_TYPE_* */
};

/* The buses that a PCI switch spans. All zero: there is none. */
struct sim_pci_switch {
	unsigned int root_bus;
	unsigned int last_bus;
};

/* The first member of the model's device struct. */
struct sim_device {
	const struct sim_model *model;
	char name[32];	    /* efa_0 */
	unsigned int index; /* among all devices: uverbsN */
	unsigned int pci_bus;
	struct sim_pci_switch pci_switch;
	const struct sim_device *physical_function; /* optional */
	/* Settings that every model has. */
	uint64_t ioctl;	  /* 0: a kernel that has only the write route */
	uint64_t memlock; /* the lowest of all devices becomes sim_memlock_limit */
	uint64_t numa;
	uint64_t af_ib;
	uint64_t cm_timeout_ms;

	/*
	 * The model's init() fills these in; the core answers queries and writes sysfs from
	 * them.
	 */
	struct ib_uverbs_ex_query_device_resp attr; /* also the limits on PDs, MRs, CQs, QPs, AHs */
	struct uapi_query_port_resp port;
	struct sim_gid gids[SIM_MAX_GIDS]; /* entries up to gid_tbl_len beyond these are empty */
	uint16_t pkeys[SIM_MAX_PKEYS];	   /* likewise */
	const uint64_t *traffic_class;	   /* optional: the one that sysfs prescribes */
	uint16_t pci_vendor;
	uint16_t pci_device;
	uint32_t node_type; /* enum ibv_node_type */
	uint32_t comp_vectors;
	uint32_t gbps;
	const char *board_id; /* optional */
	bool hides_link;      /* the port stays active without its link, and raises no event */

	bool cut_off; /* no packet leaves or reaches it, whatever its port says */
	bool failed;  /* after a fatal error, every command but a destroy is EIO */
	struct list contexts;
	struct sim_ids pds;
	struct sim_ids keys;
	uint32_t keys_made;
	uint32_t cq_count;
	uint32_t qp_count;
	uint32_t ah_count;
};

/*
 * Hooks that return int give 0 or an errno, and exchange driver data through @call. When a create
 * hook fails it leaves nothing behind; once it has succeeded the destroy hook is sure to run.
 * The core has by then checked handles and whatever else the kernel's own core does.
 */
struct sim_model {
	const char *name;   /* efa: the prefix of device names */
	const char *driver; /* the kernel module that sysfs shows */
	uint32_t driver_id; /* RDMA_DRIVER_* */
	uint32_t abi_version;
	unsigned int key_tag_bits;
	bool plain_udata; /* it holds no addresses, so the trace may show it whole */
	bool shares_ahs;  /* equal AHs count once, so the model enforces max_ah */
	const struct sim_profile *profiles;
	const struct sim_setting *settings;
	const char *strict_settings; /* optional: as a profile's, and applied under --strict */
	/* A NULL-terminated list of tables, searched before the core's: they add or replace. */
	const struct sim_command *const *commands;
	/* Sizes of the model's structs; 0 where the core's own will do. */
	size_t device_size, pd_size, ah_size, cq_size, qp_size;

	/* Runs once the settings are in. Returns NULL, or why they do not go together. */
	const char *(*init)(struct sim_device *device);
	/* Sets call->context->state. It may be called again after a failure. */
	int (*open)(struct sim_call *call);
	/* Runs after the context's objects are gone. The core frees any regions that are left. */
	void (*close)(struct sim_context *context);

	int (*query_device)(struct sim_call *call); /* only the extended command calls it */
	int (*create_pd)(struct sim_call *call, struct sim_pd *pd);
	/* Runs before the memory is looked at; mr->key is filled in. */
	int (*create_mr)(struct sim_call *call, struct sim_mr *mr);
	int (*create_ah)(struct sim_call *call, struct sim_ah *ah);
	int (*create_cq)(struct sim_call *call, struct sim_cq *cq);
	void (*destroy_cq)(struct sim_cq *cq);
	int (*create_qp)(struct sim_call *call, struct sim_qp *qp);
	/* Validates, calls sim_qp_apply(), and acts on the new state. */
	int (*modify_qp)(struct sim_call *call, struct sim_qp *qp,
			 const struct ib_uverbs_ex_modify_qp *change);
	int (*query_qp)(struct sim_call *call, struct sim_qp *qp, uint32_t mask);
	void (*destroy_qp)(struct sim_qp *qp);
	/* A fatal error was injected: flush every queue. The core sends the event. */
	void (*fail)(struct sim_device *device);

	/* The rest is optional. */
	void (*destroy_ah)(struct sim_ah *ah);
	/* Sets mr->memory for an address at which the CPU has no pages. Else returns EFAULT. */
	int (*take_device_memory)(struct sim_call *call, struct sim_mr *mr, uint64_t start);
	/* Runs before an mmap's key is looked up, so it can refuse it or create the region. */
	int (*mmap)(struct sim_context *context, uint64_t key, uint64_t length);
};

/* The devices of the fabric, which lives as long as the process. NULL past the last. */
struct sim_device *sim_device_at(unsigned int index);
bool sim_gid_is_empty(const uint8_t gid[16]);
/* The device of @from's model with that address, or NULL. */
struct sim_device *sim_device_by_gid(const struct sim_device *from, const uint8_t gid[16]);
struct sim_device *sim_device_by_lid(const struct sim_device *from, uint16_t lid);
/* Whether a packet gets through: @to is not NULL, both ports are up and neither has failed. */
bool sim_device_reaches(const struct sim_device *from, const struct sim_device *to);

/* For the core: creates the devices that a --sim argument names. */
void sim_devices_create(const char *spec);
json_t *sim_devices_describe(void);
/* Optional: runs when a port has changed its state. */
extern void (*sim_port_changed)(const struct sim_device *device);

extern const struct sim_model sim_efa_model;
extern const struct sim_model sim_mlx5_model;

#endif
