/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: comparer STOCK-FILE OUR-FILE [EXEMPTION...]
 *
 * Compares two files line by line, and shows the first difference. Lines that are JSON objects may
 * differ where an exemption, [KEY=VALUE,...:]FIELD[@FIRST-LAST], says so: in the objects that have
 * those string values, it lets the string or number FIELD differ, or just those bytes of it if it
 * is hexadecimal.
 */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_CONDITIONS = 4,
	MAX_EXEMPTIONS = 32,
	CONTEXT_LINES = 6,
};

struct exemption {
	struct {
		const char *key, *value;
	} conditions[MAX_CONDITIONS];
	size_t condition_count;
	const char *field;
	bool some_bytes;
	size_t first, last;
};

struct line {
	char *text;
	size_t room;
};

static struct exemption exemptions[MAX_EXEMPTIONS];
static int exemption_count;

static bool parse_exemption(struct exemption *exemption, char *text)
{
	char *conditions = strchr(text, ':') ? strsep(&text, ":") : NULL;

	while (conditions && exemption->condition_count < MAX_CONDITIONS) {
		char *condition = strsep(&conditions, ",");

		exemption->conditions[exemption->condition_count].key = strsep(&condition, "=");
		exemption->conditions[exemption->condition_count++].value = condition;
		if (!condition)
			return false;
	}
	exemption->field = strsep(&text, "@");
	exemption->some_bytes = text;
	if (text) {
		exemption->first = strtoul(text, &text, 10);
		exemption->last = *text == '-' ? strtoul(text + 1, &text, 10) : exemption->first;
	}
	return !conditions && (!text || !*text);
}

/* The value of a key in a line of compact JSON, or NULL. Parsing would outlast the runs. */
static char *find_value(char *line, const char *key)
{
	size_t length = strlen(key);

	for (char *at = line; (at = strstr(at, key)); at++)
		if (at > line && at[-1] == '"' && !strncmp(at + length, "\":", 2))
			return at + length + 2;
	return NULL;
}

/* Of a string or a number, with any quotes. */
static size_t value_length(const char *value)
{
	return strcspn(value, ",}");
}

static bool applies(const struct exemption *exemption, char *line)
{
	for (size_t i = 0; i < exemption->condition_count; i++) {
		const char *value = find_value(line, exemption->conditions[i].key);
		const char *wanted = exemption->conditions[i].value;

		if (!value || value_length(value) != strlen(wanted) + 2 ||
		    strncmp(value + 1, wanted, strlen(wanted)) != 0)
			return false;
	}
	return true;
}

static void remove_exempted(char *line)
{
	for (int i = 0; i < exemption_count; i++) {
		const struct exemption *exemption = &exemptions[i];
		char *value = applies(exemption, line) ? find_value(line, exemption->field) : NULL;
		size_t length = value ? value_length(value) : 0;

		if (value && !exemption->some_bytes)
			memmove(value, value + length, strlen(value + length) + 1);
		else
			for (size_t digit = 2 * exemption->first;
			     digit < 2 * exemption->last + 2 && digit + 2 < length; digit++)
				value[1 + digit] = '.';
	}
}

static bool agree(char *stock_line, char *our_line)
{
	if (!strcmp(stock_line, our_line))
		return true;
	remove_exempted(stock_line);
	remove_exempted(our_line);
	return !strcmp(stock_line, our_line);
}

static char end_of_file[] = "(end of file)\n";

static char *read_line(struct line *line, FILE *file)
{
	return getline(&line->text, &line->room, file) < 0 ? end_of_file : line->text;
}

static bool compare(FILE *stock, FILE *ours, const char *name)
{
	static struct line recent[CONTEXT_LINES + 1], our_line;
	const size_t kept = CONTEXT_LINES + 1;

	for (size_t number = 0;; number++) {
		char *expected = read_line(&recent[number % kept], stock);
		char *found = read_line(&our_line, ours);

		if (expected == end_of_file && found == end_of_file) {
			printf("%s: %zu lines agree\n", name, number);
			return number > 0;
		}
		if (agree(expected, found))
			continue;
		printf("%s differs at line %zu:\n", name, number + 1);
		for (size_t i = number < CONTEXT_LINES ? 0 : number - CONTEXT_LINES; i < number;
		     i++)
			printf("       %s", recent[i % kept].text);
		printf("stock  %sours   %s", expected, found);
		return false;
	}
}

static FILE *open_or_exit(const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file) {
		fprintf(stderr, "cannot read %s: %s\n", path, strerror(errno));
		exit(2);
	}
	return file;
}

int main(int argc, char **argv)
{
	exemption_count = argc - 3;
	if (exemption_count < 0 || exemption_count > MAX_EXEMPTIONS) {
		fprintf(stderr, "usage: %s STOCK-FILE OUR-FILE [up to %d exemptions]\n", argv[0],
			MAX_EXEMPTIONS);
		return 2;
	}
	for (int i = 0; i < exemption_count; i++) {
		if (!parse_exemption(&exemptions[i], argv[3 + i])) {
			fprintf(stderr, "exemption %d is not [KEY=VALUE,...:]FIELD[@FIRST-LAST]\n",
				i + 1);
			return 2;
		}
	}
	return compare(open_or_exit(argv[1]), open_or_exit(argv[2]), basename(argv[2])) ? 0 : 1;
}
