/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libibverbs lists devices in the order of readdir(), which in a temporary folder is that of a
 * hash. Many programs take the first device, so that one folder is read in the devices' order.
 */
#include <shim/shim.h>

#include <dirent.h>
#include <stdio.h>

static __thread struct {
	DIR *folder;
	unsigned int next;
} listing __attribute__((tls_model("initial-exec")));

SHIM_EXPORT DIR *opendir(const char *path)
{
	struct shim_path room;
	DIR *folder = SHIM_NEXT(opendir)(shim_redirect(&room, path));
	const char *ours = shim_folder();

	/* It comes by way of $SYSFS_PATH. Other programs get the whole listing. */
	if (folder && ours && !strncmp(path, ours, strlen(ours)) &&
	    !strcmp(path + strlen(ours), "/sys/class/infiniband_verbs")) {
		listing.folder = folder;
		listing.next = 0;
	}
	return folder;
}

SHIM_EXPORT int closedir(DIR *folder)
{
	if (folder == listing.folder)
		listing.folder = NULL;
	return SHIM_NEXT(closedir)(folder);
}

SHIM_EXPORT struct dirent *readdir(DIR *folder)
{
	__typeof__(&readdir) read_entry = SHIM_NEXT(readdir);
	struct dirent *entry;
	char wanted[32];

	if (folder != listing.folder)
		return read_entry(folder);
	snprintf(wanted, sizeof(wanted), "uverbs%u", listing.next++);
	rewinddir(folder);
	while ((entry = read_entry(folder)) && strcmp(entry->d_name, wanted) != 0)
		continue;
	return entry;
}

SHIM_EXPORT struct dirent64 *readdir64(DIR *folder)
{
	return (struct dirent64 *)readdir(folder);
}
