/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: comparer STOCK-FILE OUR-FILE [EXEMPTION...]
 *
 * Compares two files line by line, and shows the first difference. Lines that are JSON objects may
 * differ where an exemption, [KEY=VALUE,...:]FIELD[@FIRST-LAST], says so: in the objects that have
 * those string values, it lets FIELD differ, or just those bytes of it if it is hexadecimal.
 */
#include <errno.h>
#include <jansson.h>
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

static bool applies(const struct exemption *exemption, const json_t *object)
{
	for (size_t i = 0; i < exemption->condition_count; i++) {
		const char *value =
			json_string_value(json_object_get(object, exemption->conditions[i].key));

		if (!value || strcmp(value, exemption->conditions[i].value) != 0)
			return false;
	}
	return true;
}

static void blank_bytes(json_t *field, size_t first, size_t last)
{
	char *digits = json_is_string(field) ? strdup(json_string_value(field)) : NULL;

	for (size_t i = 2 * first; digits && i < 2 * last + 2 && i < json_string_length(field); i++)
		digits[i] = '.';
	if (digits)
		json_string_set_nocheck(field, digits);
	free(digits);
}

static json_t *without_exempted(const char *line)
{
	json_t *object = json_loads(line, 0, NULL);

	for (int i = 0; object && i < exemption_count; i++) {
		const struct exemption *exemption = &exemptions[i];

		if (!applies(exemption, object))
			continue;
		if (exemption->some_bytes)
			blank_bytes(json_object_get(object, exemption->field), exemption->first,
				    exemption->last);
		else
			json_object_del(object, exemption->field);
	}
	return object;
}

static bool agree(const char *stock_line, const char *our_line)
{
	json_t *stock, *ours;
	bool equal;

	if (!strcmp(stock_line, our_line))
		return true;
	stock = without_exempted(stock_line);
	ours = without_exempted(our_line);
	equal = json_equal(stock, ours);
	json_decref(stock);
	json_decref(ours);
	return equal;
}

static const char end_of_file[] = "(end of file)\n";

static const char *read_line(struct line *line, FILE *file)
{
	return getline(&line->text, &line->room, file) < 0 ? end_of_file : line->text;
}

static bool compare(FILE *stock, FILE *ours, const char *name)
{
	static struct line recent[CONTEXT_LINES + 1], our_line;
	const size_t kept = CONTEXT_LINES + 1;

	for (size_t number = 0;; number++) {
		const char *expected = read_line(&recent[number % kept], stock);
		const char *found = read_line(&our_line, ours);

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
