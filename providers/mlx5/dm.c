/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory, which the CPU may touch only in aligned words. */
#include "devx/devx.h"
#include "verbs.h"

#include <inttypes.h>
#include <sys/mman.h>

enum {
	WORD = sizeof(uint32_t),
};

/* Where the kernel put an allocation. */
struct placement {
	uint64_t start;
	uint16_t page;
};

static struct mlx5_dm *to_dm(struct ibv_dm *dm)
{
	return (struct mlx5_dm *)dm;
}

static int check_range(const struct mlx5_dm *dm, uint64_t offset, size_t length)
{
	if (offset > dm->length || length > dm->length - offset)
		return refuse(EFAULT,
			      "%zu bytes at offset %" PRIu64
			      " pass the end of the device memory, which has %zu",
			      length, offset, dm->length);
	if (offset % WORD || length % WORD)
		return refuse(EINVAL,
			      "offset %" PRIu64
			      " and length %zu in device memory must be multiples of %d",
			      offset, length, WORD);
	return 0;
}

static int copy_in(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	int err = check_range(to_dm(dm), offset, length);

	for (size_t done = 0; !err && done < length; done += WORD) {
		uint32_t word;

		memcpy(&word, (const char *)from + done, WORD);
		to_dm(dm)->words[(offset + done) / WORD] = word;
	}
	return err;
}

static int copy_out(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	int err = check_range(to_dm(dm), offset, length);

	for (size_t done = 0; !err && done < length; done += WORD) {
		uint32_t word = to_dm(dm)->words[(offset + done) / WORD];

		memcpy((char *)to + done, &word, WORD);
	}
	return err;
}

static uint64_t mmap_offset(const struct placement *place)
{
	return uapi_mlx5_mmap_page(MLX5_IB_MMAP_DEVICE_MEM, place->page) * page_size();
}

static char *map_pages(struct mlx5_dm *dm, const struct placement *place)
{
	return uverbs_map(dm->ibv.context, mmap_offset(place), roundup(dm->length, page_size()),
			  PROT_READ | PROT_WRITE, "device memory");
}

static bool map_memory(struct mlx5_dm *dm, const struct placement *place)
{
	dm->mmap_offset = mmap_offset(place);
	dm->mapping = map_pages(dm, place);
	if (!dm->mapping)
		return false;
	dm->words = (uint32_t *)((char *)dm->mapping + place->start % page_size());
	dm->ibv.memcpy_to_dm = copy_in;
	dm->ibv.memcpy_from_dm = copy_out;
	return true;
}

static bool reserve_memory(struct ibv_context *context, struct mlx5_dm *dm,
			   const struct ibv_alloc_dm_attr *attr)
{
	struct placement place = { 0 };
	union uverbs_call attrs = { 0 };
	int err;

	uverbs_optional(uverbs_in64(&attrs, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, MLX5DV_DM_TYPE_MEMIC));
	uverbs_out(&attrs, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, &place.start);
	uverbs_out(&attrs, MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, &place.page);
	if (cmd_alloc_dm(context, &dm->ibv, attr, &(struct udata){ .attrs = &attrs }))
		return false;
	dm->length = attr->length;
	if (map_memory(dm, &place))
		return true;
	err = errno;
	cmd_free_dm(&dm->ibv);
	errno = err;
	return false;
}

struct ibv_dm *mlx5_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	uint64_t most = to_context(context)->max_dm_size;
	struct mlx5_dm *dm;

	if (check_bits(EINVAL, "device memory comp_mask", attr->comp_mask, 0))
		return NULL;
	if (attr->length > most)
		return refuse_null(EINVAL, "length %zu: max_dm_size is %" PRIu64, attr->length,
				   most);
	dm = allocate(sizeof(*dm), "a device memory object");
	return dm ? keep_unless(!reserve_memory(context, dm, attr), dm) : NULL;
}

struct ibv_dm *mlx5_import_dm(struct ibv_context *context, uint32_t handle)
{
	struct mlx5_dm *dm = allocate(sizeof(*dm), "a device memory object");
	struct placement place = { 0 };
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DM, UAPI_MLX5_METHOD_DM_QUERY);

	if (!dm)
		return NULL;
	dm->ibv.context = context;
	dm->ibv.comp_mask = IBV_DM_MASK_HANDLE;
	dm->ibv.handle = handle;
	uverbs_handle(&call, UAPI_MLX5_ATTR_QUERY_DM_HANDLE, handle);
	uverbs_out(&call, UAPI_MLX5_ATTR_QUERY_DM_START_OFFSET, &place.start);
	uverbs_out(&call, UAPI_MLX5_ATTR_QUERY_DM_PAGE_INDEX, &place.page);
	uverbs_out(&call, UAPI_MLX5_ATTR_QUERY_DM_LENGTH, &dm->length);
	return keep_unless(
		uverbs_result(uverbs_ioctl(context, &call), "import that device memory handle") ||
			!map_memory(dm, &place),
		dm);
}

void mlx5_unimport_dm(struct ibv_dm *dm)
{
	munmap(to_dm(dm)->mapping, roundup(to_dm(dm)->length, page_size()));
	free(dm);
}

int mlx5_free_dm(struct ibv_dm *dm)
{
	int err = cmd_free_dm(dm);

	if (!err)
		mlx5_unimport_dm(dm);
	return err;
}

int mlx5_dm_export_dmabuf_fd(struct ibv_dm *dm)
{
	return cmd_export_dmabuf(dm->context, to_dm(dm)->mmap_offset);
}

/* A second view of the memory, where a store carries out @op. The program unmaps it. */
void *dm_map_op_addr(struct ibv_dm *dm, uint8_t op)
{
	struct placement place = { 0 };
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DM, UAPI_MLX5_METHOD_DM_MAP_OP);
	char *pages;

	uverbs_handle(&call, UAPI_MLX5_ATTR_MAP_OP_HANDLE, dm->handle);
	uverbs_in(&call, UAPI_MLX5_ATTR_MAP_OP_OP, &op, sizeof(op));
	uverbs_out(&call, UAPI_MLX5_ATTR_MAP_OP_START_OFFSET, &place.start);
	uverbs_out(&call, UAPI_MLX5_ATTR_MAP_OP_PAGE_INDEX, &place.page);
	if (uverbs_result(uverbs_ioctl(dm->context, &call), "map that operation on device memory"))
		return NULL;
	pages = map_pages(to_dm(dm), &place);
	return pages ? pages + place.start % page_size() : NULL;
}
