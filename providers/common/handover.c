/* SPDX-License-Identifier: BSD-2-Clause */
#include "handover.h"

#include <link.h>
#include <stdarg.h>
#include <stdio.h>

#include <common/setting.h>

static bool insisted; /* DVERBS_PROVIDER=dverbs */
static bool own_devices;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char reason[256]; /* written once */
static bool handed_over;

void hand_over(const char *format, ...)
{
	va_list args;

	pthread_mutex_lock(&mutex);
	if (!handed_over) {
		va_start(args, format);
		vsnprintf(reason, sizeof(reason), format, args);
		va_end(args);
		__atomic_store_n(&handed_over, true, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&mutex);
}

static bool is_word(const char *value, size_t len, const char *word)
{
	return len == strlen(word) && !strncasecmp(value, word, len);
}

bool read_provider_choice(void)
{
	size_t len;
	const char *value = read_setting("DVERBS_PROVIDER", &len);

	/* The user's environment does not choose the code of a setuid program. */
	if (!value || !secure_getenv("DVERBS_PROVIDER") || is_word(value, len, "auto"))
		return true;
	if (is_word(value, len, "stock")) {
		hand_over("DVERBS_PROVIDER is stock");
		return false;
	}
	insisted = is_word(value, len, "dverbs");
	if (!insisted)
		fprintf(stderr,
			"dverbs: DVERBS_PROVIDER is \"%.*s\", which is none of stock, dverbs and "
			"auto; "
			"%s devices are treated as for auto\n",
			(int)MIN(len, 40), value, this_provider->name);
	return true;
}

void note_own_device(void)
{
	__atomic_store_n(&own_devices, true, __ATOMIC_RELAXED);
}

bool has_own_devices(void)
{
	return __atomic_load_n(&own_devices, __ATOMIC_RELAXED);
}

static bool may_hand_over(void)
{
	return !insisted && !has_own_devices() && !__atomic_load_n(&handed_over, __ATOMIC_ACQUIRE);
}

void try_to_hand_over(const char *call)
{
	if (may_hand_over())
		hand_over("the program has called %s", call);
}

/* The strings of an object's dynamic section, among them the names of all that it imports. */
struct dynamic_strings {
	const char *start;
	size_t size;
	const char *soname;
};

static struct dynamic_strings strings_of(const struct dl_phdr_info *object)
{
	const ElfW(Dyn) *entry = NULL, *soname = NULL;
	uintptr_t start = 0;
	size_t size = 0;

	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
			entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
	for (; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_STRTAB)
			start = entry->d_un.d_ptr;
		else if (entry->d_tag == DT_STRSZ)
			size = entry->d_un.d_val;
		else if (entry->d_tag == DT_SONAME)
			soname = entry;
	}
	if (!start)
		return (struct dynamic_strings){ "", 0, "" };
	/* The loader cannot relocate a section that is read-only, such as the vDSO's. */
	if (start < object->dlpi_addr)
		start += object->dlpi_addr;
	return (struct dynamic_strings){ (const char *)start, size,
					 soname ? (const char *)start + soname->d_un.d_val : "" };
}

static int check_imports(struct dl_phdr_info *object, size_t size, void *provider_soname)
{
	const struct dynamic_strings strings = strings_of(object);

	/* Providers have these names because they export them. */
	if (!strcmp(strings.soname, provider_soname))
		return 0;
	for (const char *const *call = this_provider->stock_entry_points; *call; call++) {
		if (memmem(strings.start, strings.size, *call, strlen(*call) + 1)) {
			hand_over("%.100s imports %s, which only the stock provider has",
				  *object->dlpi_name ? basename(object->dlpi_name) : "the program",
				  *call);
			return 1;
		}
	}
	return 0;
}

static int check_links(struct dl_phdr_info *object, size_t size, void *provider_soname)
{
	const struct dynamic_strings strings = strings_of(object);

	return strcmp(strings.soname, provider_soname) != 0 &&
	       memmem(strings.start, strings.size, provider_soname, strlen(provider_soname) + 1);
}

static bool any_object(int (*check)(struct dl_phdr_info *object, size_t size, void *soname))
{
	char soname[32];

	snprintf(soname, sizeof(soname), "lib%s.so.1", this_provider->name);
	return dl_iterate_phdr(check, soname);
}

bool provider_is_linked(void)
{
	return any_object(check_links);
}

const char *dverbs_provider_declined(void)
{
	if (this_provider->stock_entry_points && may_hand_over() && any_object(check_imports) &&
	    read_switch("DVERBS_VERBOSE", false) > 0)
		fprintf(stderr, "dverbs: leaving %s devices to the stock provider: %s\n",
			this_provider->name, reason);
	return __atomic_load_n(&handed_over, __ATOMIC_ACQUIRE) ? reason : NULL;
}

int refuse_for_stock(const char *call, const char *feature)
{
	static bool printed;
	const bool all_are_printed = read_switch("DVERBS_VERBOSE", false);

	leave_error(EOPNOTSUPP,
		    "%s needs %s, which only the stock provider has; "
		    "run this program with DVERBS_PROVIDER=stock",
		    call, feature);
	if (!all_are_printed && !__atomic_exchange_n(&printed, true, __ATOMIC_RELAXED))
		fprintf(stderr, "dverbs: %s\n", own_error()->text);
	return errno = EOPNOTSUPP;
}
