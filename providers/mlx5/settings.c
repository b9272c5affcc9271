/* SPDX-License-Identifier: BSD-2-Clause */
/* The stock provider's environment variables, with the meaning that they have there. */
#include "context.h"

#include <limits.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <common/setting.h>

enum {
	DEFAULT_REGISTERS = 16,
	DEFAULT_PRIVATE_REGISTERS = 4,
	MAX_REGISTERS = 512,
	MAX_SHARED_REGISTERS = 12,
};

bool setting_is(const char *name, const char *text)
{
	const char *value = getenv(name);

	return value && strcmp(value, text) == 0;
}

int read_number_setting(const char *name, int *value)
{
	const char *text = getenv(name);
	char *end;
	long number;

	if (!text)
		return 0;
	number = strtol(text, &end, 10);
	if (end[strspn(end, " \t\r\n")] || number < INT_MIN || number > INT_MAX)
		return refuse(EINVAL, "%s is \"%.40s\", which is not a decimal number", name, text);
	*value = number;
	return 0;
}

static int read_register_counts(struct settings *settings)
{
	int per_page = page_size() / DV_MLX5_UAR_SIZE * DV_MLX5_UAR_USABLE_REGISTERS;
	int all = DEFAULT_REGISTERS, unshared = DEFAULT_PRIVATE_REGISTERS;

	if (read_number_setting("MLX5_TOTAL_UUARS", &all) ||
	    read_number_setting("MLX5_NUM_LOW_LAT_UUARS", &unshared))
		return EINVAL;
	if (all < 1 || all > MAX_REGISTERS)
		return refuse(all < 1 ? EINVAL : ENOMEM,
			      "MLX5_TOTAL_UUARS is %d: the range is 1 to %d", all, MAX_REGISTERS);
	all = roundup(MAX(all, per_page), DV_MLX5_UAR_USABLE_REGISTERS);
	if (unshared < 0 || unshared >= all)
		return refuse(unshared < 0 ? EINVAL : ENOMEM,
			      "MLX5_NUM_LOW_LAT_UUARS is %d: with MLX5_TOTAL_UUARS at %d the range "
			      "is 0 to %d",
			      unshared, all, all - 1);
	settings->registers = all;
	settings->private_registers = MAX(unshared, all - MAX_SHARED_REGISTERS);
	return 0;
}

static int read_stall(struct stall_settings *stall)
{
	*stall = (struct stall_settings){
		.enabled = is_switched_on("MLX5_STALL_CQ_POLL"),
		.loops = 60,
		.min = 60,
		.max = 100000,
		.step_up = 100,
		.step_down = 10,
	};
	if (stall->enabled && (read_number_setting("MLX5_STALL_NUM_LOOP", &stall->loops) ||
			       read_number_setting("MLX5_STALL_CQ_POLL_MIN", &stall->min) ||
			       read_number_setting("MLX5_STALL_CQ_POLL_MAX", &stall->max) ||
			       read_number_setting("MLX5_STALL_CQ_INC_STEP", &stall->step_up) ||
			       read_number_setting("MLX5_STALL_CQ_DEC_STEP", &stall->step_down)))
		return EINVAL;
	return 0;
}

static bool cpu_has_movbe(void)
{
#ifdef __x86_64__
	unsigned int unused, features;

	return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_MOVBE &&
	       features & bit_SSSE3;
#else
	return false;
#endif
}

int read_settings(struct settings *settings)
{
	const int movbe = read_switch("DVERBS_MOVBE", true);
	int freeze = 0;

	if (movbe < 0 || read_number_setting("MLX5_FREEZE_ON_ERROR_CQE", &freeze))
		return EINVAL;
	settings->movbe = movbe && cpu_has_movbe();
	settings->single_threaded = setting_is("MLX5_SINGLE_THREADED", "1");
	settings->no_blueflame = is_switched_on("MLX5_SHUT_UP_BF");
	settings->blueflame_only_inline = setting_is("MLX5_POST_SEND_PREFER_BF", "0");
	settings->freeze_on_error = freeze;
	return read_register_counts(settings) ?: read_stall(&settings->stall);
}
