/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program that links nothing of RDMA and loads it bit by bit, as MPI and NCCL do. Each argument
 * is a step, and prints what came of it:
 *
 *   FILE     open that library
 *   list     list the devices, with the libibverbs that the latest library leads to
 *   @CALL    make that call of the latest library, with the first device or its context
 */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <infiniband/mlx5dv.h>

static void *library;
static struct ibv_device **devices;
static struct ibv_context *context;

static void *find(const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		errx(1, "%s", dlerror());
	return function;
}

static const char *file_of(const void *address)
{
	Dl_info place;

	return dladdr(address, &place) ? place.dli_fname : "nothing";
}

static void list_devices(void)
{
	struct ibv_device **(*get_list)(int *count) = find("ibv_get_device_list");
	struct ibv_context *(*open_device)(struct ibv_device * device) = find("ibv_open_device");

	devices = get_list(NULL);
	context = devices && devices[0] ? open_device(devices[0]) : NULL;
	if (!context)
		err(1, "no device opens");
	printf("libibverbs is %s\nserved by %s\n", file_of(get_list),
	       file_of(context->ops.post_send));
}

static void call(const char *name)
{
	static char zeros[256];
	uintptr_t (*function)(void *first, void *second, size_t size) = find(name);
	uintptr_t result;

	errno = 0;
	if (strstr(name, "is_supported"))
		result = (uint8_t)function(devices[0], NULL, 0);
	else if (strstr(name, "vfio"))
		result =
			function(&(struct mlx5dv_vfio_context_attr){ .pci_name = "none" }, NULL, 0);
	else
		result = (int)function(context, zeros, 32);
	printf("%s of %s gives %d, errno %d\n", name, file_of(function), result != 0, errno);
}

int main(int argc, char **argv)
{
	for (char **step = argv + 1; *step; step++) {
		if (!strcmp(*step, "list"))
			list_devices();
		else if (**step == '@')
			call(*step + 1);
		else if (!(library = dlopen(*step, RTLD_NOW)))
			errx(1, "%s", dlerror());
	}
	return 0;
}
