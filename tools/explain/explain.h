/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of dverbs explain share. */
#ifndef TOOLS_EXPLAIN_H
#define TOOLS_EXPLAIN_H

#include <dverbs/direct.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* In a pattern: one group that holds a decimal or hexadecimal number. */
#define NUMBER "(0x[0-9a-f]+|[0-9]+)\\b"

enum {
	UNKNOWN = -1,
};

/* What a text proves about a completion. */
struct failure {
	enum dv_nic nic;
	long status, vendor;
	const char *refusal; /* why a text that is close to an answer gets none; may be NULL */
};

/*
 * pattern.c. Patterns are extended regular expressions that ignore case. Each must be a string
 * constant, since it is compiled once and then found by its address.
 */

struct span {
	const char *start, *end;
};

/* The first match, and its last group. Both pointers are NULL if there is none. */
struct span find_match(const char *text, const char *pattern);
struct span find_last_group(const char *text, const char *pattern);
bool matches(const char *text, const char *pattern);
/* The number in the last group, or UNKNOWN. @base applies unless it starts with 0x. */
long find_number(const char *text, const char *pattern, int base);
/* Where @words stand in @text as whole words, in any letter case; or NULL. */
const char *find_words(const char *text, const char *words);

/* status_texts.c. Those that return a long give UNKNOWN if they find nothing. */

/* Such as "RETRY_EXC_ERR". */
const char *status_name(long status);
/* The status whose name or text is all of @text. */
long status_called(const char *text);
/* The status that a line of a log reports by its name or text. */
long find_status_text(const char *line);
/* The EFA code that libfabric's text in @line stands for. @certain: only EFA has that text. */
long find_efa_text(const char *line, bool *certain);

/* log_line.c and cqe_dump.c. On entry, failure->nic is what the user said. */

void read_log_line(const char *line, struct failure *failure);
void read_cqe_dump(const char *text, struct failure *failure);

#endif
