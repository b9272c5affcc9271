/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion counters. No kernel source has them yet, so this follows what rdma-core documents. */
#include <efa/efa.h>

#define MAX_VALUE UINT64_C(0x7fffffff)

/* Both arrays go by enum uapi_cntr_entry. */
struct efa_counter {
	struct sim_object object;
	uint64_t values[2];
	struct sim_memory places[2];
};

static void set_value(struct efa_counter *counter, enum uapi_cntr_entry entry, uint64_t value)
{
	counter->values[entry] = value & MAX_VALUE;
	sim_memory_write(&counter->places[entry], 0, &counter->values[entry], sizeof(uint64_t));
}

void efa_count(struct efa_qp *qp, uint32_t op, enum dv_efa_status status)
{
	struct efa_counter *counter = qp->counters[__builtin_ctz(op)];
	enum uapi_cntr_entry entry = status ? UAPI_CNTR_ERRORS : UAPI_CNTR_COMPLETIONS;

	if (counter)
		set_value(counter, entry, counter->values[entry] + 1);
}

void efa_detach_counters(struct efa_qp *qp)
{
	for (size_t op = 0; op < EFA_COUNTED_OPS; op++)
		if (qp->counters[op])
			qp->counters[op]->object.users--;
}

static int query_caps(struct sim_call *call)
{
	const struct efa_settings *set = &((struct efa_device *)call->device)->set;
	uint64_t max_value = set->counters ? MAX_VALUE : 0;
	uint32_t ops = set->counters ? set->counter_ops : 0;
	uint32_t count = set->counters;

	sim_attr_put(call, UAPI_ATTR_CNTR_CAPS_MAX_COUNTERS, count);
	sim_attr_put(call, UAPI_ATTR_CNTR_CAPS_MAX_VALUE, max_value);
	return sim_attr_put(call, UAPI_ATTR_CNTR_CAPS_OPS, ops);
}

static void release_counter(struct sim_object *object)
{
	struct efa_counter *counter = (struct efa_counter *)object;

	sim_memory_release(&counter->places[UAPI_CNTR_COMPLETIONS]);
	sim_memory_release(&counter->places[UAPI_CNTR_ERRORS]);
	efa_device_of(object)->counter_count--;
}

static int take_place(struct sim_call *call, uint16_t id, struct sim_memory *place)
{
	struct uapi_buffer buffer;

	sim_attr_in(call, id, &buffer, sizeof(buffer));
	if (call->error || buffer.flags || buffer.length < sizeof(uint64_t) ||
	    buffer.addr % sizeof(uint64_t))
		return EINVAL;
	if (buffer.type == UAPI_BUFFER_DMABUF)
		return sim_memory_from_fd(place, call->process, buffer.fd, buffer.addr,
					  buffer.length);
	if (buffer.type == UAPI_BUFFER_VA)
		return sim_memory_from_address(place, call->process, buffer.addr, buffer.length,
					       SIM_MEMORY_WRITE);
	return EINVAL;
}

static int create_counter(struct sim_call *call)
{
	struct efa_device *device = (struct efa_device *)call->device;
	struct efa_counter *counter;

	if (device->counter_count >= device->set.counters)
		return device->set.counters ? ENOMEM : EOPNOTSUPP;
	counter = sim_object_create(call, UAPI_OBJECT_COMP_CNTR, sizeof(*counter));
	counter->object.release = release_counter;
	device->counter_count++;
	for (int entry = UAPI_CNTR_COMPLETIONS; entry <= UAPI_CNTR_ERRORS; entry++) {
		int err = take_place(call, UAPI_EFA_ATTR_CNTR_COMP_BUFFER + entry,
				     &counter->places[entry]);

		if (err)
			return err;
		set_value(counter, entry, 0);
	}
	return sim_attr_out_handle(call, UAPI_ATTR_CNTR_HANDLE, counter->object.handle);
}

static struct efa_counter *find_counter(struct sim_call *call, uint16_t id)
{
	return sim_attr_object(call, id, UAPI_OBJECT_COMP_CNTR);
}

static int modify_counter(struct sim_call *call)
{
	struct efa_counter *counter = find_counter(call, UAPI_ATTR_CNTR_HANDLE);
	uint64_t entry = sim_attr_number(call, UAPI_ATTR_CNTR_ENTRY);
	uint64_t op = sim_attr_number(call, UAPI_ATTR_CNTR_MODIFY_OP);
	uint64_t value = sim_attr_number(call, UAPI_ATTR_CNTR_MODIFY_VALUE);

	sim_note(call, "{sI sI sI}", "entry", (json_int_t)entry, "op", (json_int_t)op, "value",
		 (json_int_t)value);
	if (!counter || call->error || entry > UAPI_CNTR_ERRORS || op > UAPI_CNTR_ADD ||
	    value > MAX_VALUE)
		return EINVAL;
	set_value(counter, entry, value + (op == UAPI_CNTR_ADD ? counter->values[entry] : 0));
	return 0;
}

static int attach_counter(struct sim_call *call)
{
	struct efa_qp *qp = sim_attr_object(call, UAPI_ATTR_ATTACH_CNTR_QP, UVERBS_OBJECT_QP);
	struct efa_counter *counter = find_counter(call, UAPI_ATTR_ATTACH_CNTR_CNTR);
	uint64_t ops = sim_attr_number(call, UAPI_ATTR_ATTACH_CNTR_OPS);

	sim_note(call, "{sI}", "ops", (json_int_t)ops);
	if (!qp || !counter || !ops || (ops & ~UAPI_CNTR_OP_ALL) || qp->base.state > IBV_QPS_INIT)
		return EINVAL;
	if (ops & ~efa_device_of(&counter->object)->set.counter_ops)
		return EOPNOTSUPP;
	for (size_t op = 0; op < EFA_COUNTED_OPS; op++)
		if ((ops >> op & 1) && qp->counters[op])
			return EBUSY;
	for (size_t op = 0; op < EFA_COUNTED_OPS; op++) {
		if (ops >> op & 1) {
			qp->counters[op] = counter;
			counter->object.users++;
		}
	}
	return 0;
}

const struct sim_command efa_counter_commands[] = {
	{ SIM_METHOD("query_counter_caps", query_caps, UVERBS_OBJECT_DEVICE,
		     UAPI_METHOD_QUERY_COMP_CNTR_CAPS, UAPI_ATTR_CNTR_CAPS_OPS) },
	{ SIM_METHOD("create_counter", create_counter, UAPI_OBJECT_COMP_CNTR,
		     UAPI_METHOD_CNTR_CREATE, UAPI_ATTR_CNTR_HANDLE) },
	{ SIM_DESTROY_METHOD("destroy_counter", UAPI_OBJECT_COMP_CNTR, UAPI_METHOD_CNTR_DESTROY,
			     0) },
	{ SIM_METHOD("modify_counter", modify_counter, UAPI_OBJECT_COMP_CNTR,
		     UAPI_METHOD_CNTR_MODIFY, UAPI_ATTR_CNTR_MODIFY_VALUE) },
	{ SIM_METHOD("attach_counter", attach_counter, UVERBS_OBJECT_QP, UAPI_METHOD_QP_ATTACH_CNTR,
		     UAPI_ATTR_ATTACH_CNTR_OPS) },
	{ 0 },
};
