/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion counters: two words of host or device memory that the NIC keeps up to date. */
#include "efa.h"

struct counted_word {
	const volatile uint64_t *visible; /* NULL in a dma-buf that the CPU cannot see */
	uint64_t own;			  /* unless the caller brings the memory */
};

struct efa_counter {
	struct recent_comp_cntr ibv;
	struct counted_word completions, errors;
};

static int check_counter_attr(const struct recent_comp_cntr_init_attr *attr,
			      const struct efadv_comp_cntr_init_attr *efa_attr)
{
	const uint32_t known_flags = EFADV_COMP_CNTR_INIT_WITH_COMP_EXTERNAL_MEM |
				     EFADV_COMP_CNTR_INIT_WITH_ERR_EXTERNAL_MEM;
	uint8_t memory = MAX(efa_attr->comp_cntr_ext_mem.type, efa_attr->err_cntr_ext_mem.type);

	if (attr->comp_mask || attr->flags || efa_attr->comp_mask)
		return refuse(EOPNOTSUPP, "a counter's comp_mask fields and verbs flags must be 0");
	if (attr->type != RECENT_COMP_CNTR_TYPE_WRS)
		return refuse(EOPNOTSUPP, "counter type %u: EFA counts only work requests",
			      attr->type);
	if (check_bits(EOPNOTSUPP, "efadv counter flags", efa_attr->flags, known_flags))
		return EOPNOTSUPP;
	if (memory > EFADV_MEMORY_LOCATION_DMABUF)
		return refuse(EOPNOTSUPP, "counter memory type %u is neither VA nor DMABUF",
			      memory);
	return 0;
}

/* Decides where a word lives, and describes that place for the kernel. */
static struct uapi_buffer place(struct counted_word *word, bool external,
				const struct efadv_memory_location *location)
{
	struct uapi_buffer buffer = { .type = UAPI_BUFFER_VA, .length = sizeof(uint64_t) };

	word->visible = external ? (const uint64_t *)location->ptr : &word->own;
	buffer.addr = (uintptr_t)word->visible;
	if (external && location->type == EFADV_MEMORY_LOCATION_DMABUF) {
		buffer.type = UAPI_BUFFER_DMABUF;
		buffer.fd = location->dmabuf.fd;
		buffer.addr = location->dmabuf.offset;
	}
	return buffer;
}

struct recent_comp_cntr *efa_new_counter(struct ibv_context *context,
					 const struct recent_comp_cntr_init_attr *attr,
					 const struct efadv_comp_cntr_init_attr *efa_attr)
{
	struct uapi_buffer completions, errors;
	union uverbs_call buffers = { 0 };
	struct efa_counter *counter;

	if (check_counter_attr(attr, efa_attr))
		return NULL;
	counter = allocate(sizeof(*counter), "a counter");
	if (!counter)
		return NULL;

	completions = place(&counter->completions,
			    efa_attr->flags & EFADV_COMP_CNTR_INIT_WITH_COMP_EXTERNAL_MEM,
			    &efa_attr->comp_cntr_ext_mem);
	errors = place(&counter->errors,
		       efa_attr->flags & EFADV_COMP_CNTR_INIT_WITH_ERR_EXTERNAL_MEM,
		       &efa_attr->err_cntr_ext_mem);
	uverbs_in(&buffers, UAPI_EFA_ATTR_CNTR_COMP_BUFFER, &completions, sizeof(completions));
	uverbs_in(&buffers, UAPI_EFA_ATTR_CNTR_ERR_BUFFER, &errors, sizeof(errors));
	return keep_unless(
		cmd_create_counter(context, &counter->ibv, &(struct udata){ .attrs = &buffers }),
		counter);
}

struct recent_comp_cntr *efa_create_comp_cntr(struct ibv_context *context,
					      struct recent_comp_cntr_init_attr *attr)
{
	return efa_new_counter(context, attr, &(struct efadv_comp_cntr_init_attr){ 0 });
}

static int read_word(const struct counted_word *word, uint64_t *value)
{
	if (!word->visible)
		return refuse(EOPNOTSUPP,
			      "the counter is in a dma-buf, and was given no ptr to it");
	*value = *word->visible;
	return 0;
}

int efa_read_comp_cntr(struct recent_comp_cntr *counter, uint64_t *value)
{
	return read_word(&((struct efa_counter *)counter)->completions, value);
}

int efa_read_err_comp_cntr(struct recent_comp_cntr *counter, uint64_t *value)
{
	return read_word(&((struct efa_counter *)counter)->errors, value);
}

#define DEFINE_MODIFY(verb, entry, how)                                  \
	int efa_##verb(struct recent_comp_cntr *counter, uint64_t value) \
	{                                                                \
		return cmd_modify_counter(counter, entry, how, value);   \
	}

DEFINE_MODIFY(set_comp_cntr, UAPI_CNTR_COMPLETIONS, UAPI_CNTR_SET)
DEFINE_MODIFY(inc_comp_cntr, UAPI_CNTR_COMPLETIONS, UAPI_CNTR_ADD)
DEFINE_MODIFY(set_err_comp_cntr, UAPI_CNTR_ERRORS, UAPI_CNTR_SET)
DEFINE_MODIFY(inc_err_comp_cntr, UAPI_CNTR_ERRORS, UAPI_CNTR_ADD)
