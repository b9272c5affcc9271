/* SPDX-License-Identifier: BSD-2-Clause */
/* For libraries that call verbs: a failure's text, with the reason that our provider gives. */
#ifndef COMMON_VERB_ERROR_H
#define COMMON_VERB_ERROR_H

#include <common/error.h>

/*
 * Make @call, a verb that returns an errno. The value is 0, or the negative errno with the text
 * "cannot @action: reason". Only a text that a provider left during the call counts as its reason.
 */
#define try_verb(call, action)                                  \
	({                                                      \
		const uint64_t began_ = error_clock();          \
		const int code_ = (call);                       \
		code_ ? verb_failed(code_, action, began_) : 0; \
	})

/* The same for a verb that returns an object: try_create(pd = ibv_alloc_pd(context), "..."). */
#define try_create(call, action) try_verb((call) ? 0 : errno ?: EIO, action)

__attribute__((cold)) void leave_verb_error(int code, const char *action, uint64_t began);

static inline int verb_failed(int code, const char *action, uint64_t began)
{
	code = -code;
	if (code >= 0)
		code = -EIO;
	leave_verb_error(code, action, began);
	return code;
}

/* The newest text of this library and of our providers. */
const struct dv_error *newest_error(void);

/* NULL if @library, a handle from dlopen(), is not one of our providers. */
const struct dv_provider_ext *find_extension(void *library);

#endif
