/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Amazon's out-of-tree driver asks the GPU's driver for any address that it cannot pin. Here,
 * device memory is a memfd that its process maps with PROT_NONE and keeps open: the NIC reaches it,
 * and a load or store by the CPU faults, as with a GPU pointer.
 */
#include <efa/efa.h>

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include <core/process.h>

struct mapped_file {
	dev_t device;
	ino_t inode;
	uint64_t offset; /* of the address that was asked for */
};

/* A line of /proc/PID/maps reads "FROM-TO RIGHTS OFFSET MAJOR:MINOR INODE PATH". */
static bool read_mapping(char *line, uint64_t start, uint64_t length, struct mapped_file *file)
{
	static const char no_access[] = " ---s ";
	const uint64_t from = strtoull(line, &line, 16);
	const uint64_t to = strtoull(line + 1, &line, 16);
	unsigned int major;

	if (start < from || !sim_fits(start, length, to) ||
	    strncmp(line, no_access, strlen(no_access)) != 0)
		return false;
	file->offset = strtoull(line + strlen(no_access), &line, 16) + start - from;
	major = strtoul(line, &line, 16);
	file->device = makedev(major, strtoul(line + 1, &line, 16));
	file->inode = strtoull(line, NULL, 10);
	return true;
}

static bool find_mapping(const struct sim_process *process, uint64_t start, uint64_t length,
			 struct mapped_file *file)
{
	FILE *maps = fopen(SIM_TEXT("/proc/%d/maps", process->pid), "re");
	char *line = NULL;
	bool found = false;
	size_t size = 0;

	if (!maps)
		return false;
	while (!found && getline(&line, &size, maps) > 0)
		found = read_mapping(line, start, length, file);
	free(line);
	fclose(maps);
	return found;
}

/* -1 if the process has closed it. */
static int find_descriptor(const struct sim_process *process, const struct mapped_file *file)
{
	DIR *folder = opendir(SIM_TEXT("/proc/%d/fd", process->pid));
	const struct dirent *entry;
	struct stat status;
	int found = -1;

	if (!folder)
		return -1;
	while (found < 0 && (entry = readdir(folder)))
		if (!fstatat(dirfd(folder), entry->d_name, &status, 0) &&
		    status.st_dev == file->device && status.st_ino == file->inode)
			found = (int)strtol(entry->d_name, NULL, 10);
	closedir(folder);
	return found;
}

int efa_take_gpu_memory(struct sim_call *call, struct sim_mr *mr, uint64_t start)
{
	struct mapped_file file;
	int fd;

	if (!efa_device_of(&mr->object)->set.gpu_pointers ||
	    !find_mapping(call->process, start, mr->key.length, &file))
		return EFAULT;
	fd = find_descriptor(call->process, &file);
	if (fd < 0 ||
	    sim_memory_from_fd(&mr->memory, call->process, fd, file.offset, mr->key.length))
		return EFAULT;
	return 0;
}
