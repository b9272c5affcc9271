/* SPDX-License-Identifier: BSD-2-Clause */
#include <ctype.h>
#include <err.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "explain.h"

enum {
	MOST_GROUPS = 16, /* in a pattern */
	MOST_PATTERNS = 64,
};

static const regex_t *compiled(const char *pattern)
{
	static struct {
		const char *pattern;
		regex_t regex;
	} known[MOST_PATTERNS];

	for (size_t i = 0; i < COUNT(known); i++) {
		if (!known[i].pattern) {
			if (regcomp(&known[i].regex, pattern, REG_EXTENDED | REG_ICASE) ||
			    known[i].regex.re_nsub > MOST_GROUPS)
				break;
			known[i].pattern = pattern;
		}
		if (known[i].pattern == pattern)
			return &known[i].regex;
	}
	errx(1, "cannot compile the pattern %s", pattern);
}

static struct span find_group(const char *text, const regex_t *regex, size_t group)
{
	regmatch_t found[MOST_GROUPS + 1];

	if (regexec(regex, text, group + 1, found, 0) || found[group].rm_so < 0)
		return (struct span){ NULL, NULL };
	return (struct span){ text + found[group].rm_so, text + found[group].rm_eo };
}

struct span find_match(const char *text, const char *pattern)
{
	return find_group(text, compiled(pattern), 0);
}

struct span find_last_group(const char *text, const char *pattern)
{
	const regex_t *regex = compiled(pattern);

	return find_group(text, regex, regex->re_nsub);
}

bool matches(const char *text, const char *pattern)
{
	return !regexec(compiled(pattern), text, 0, NULL, 0);
}

long find_number(const char *text, const char *pattern, int base)
{
	const struct span digits = find_last_group(text, pattern);
	long number;

	if (!digits.start)
		return UNKNOWN;
	number = strtol(digits.start, NULL, strncasecmp(digits.start, "0x", 2) ? base : 16);
	if (number > UINT32_MAX)
		errx(1, "%.*s is too large for a status or a vendor code",
		     (int)(digits.end - digits.start), digits.start);
	return number;
}

static bool is_word_part(unsigned char letter)
{
	return isalnum(letter) || letter == '_';
}

const char *find_words(const char *text, const char *words)
{
	for (const char *at = text; (at = strcasestr(at, words)); at++)
		if ((at == text || !is_word_part(at[-1])) && !is_word_part(at[strlen(words)]))
			return at;
	return NULL;
}
