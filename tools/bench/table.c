/* SPDX-License-Identifier: BSD-2-Clause */
/* Shows the benchmark's rows for one NIC: a line a case, a column a path, with ratios to stock. */
#include "bench.h"

#include <math.h>
#include <string.h>

#define UNLOCKED "_td"

enum {
	NAME_WIDTH = 26,
	FIGURES_WIDTH = 15,
	RATIOS_WIDTH = 13
};

/* Groups rows by the value of @key, in the order in which the values first appear. */
static json_t *first_row_by(const json_t *rows, const char *key)
{
	json_t *first = json_object(), *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (!json_object_get(first, field(row, key)))
			json_object_set(first, field(row, key), row);
	}
	return first;
}

static const json_t *find_row(const json_t *rows, const char *path, const char *name)
{
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (!strcmp(field(row, "path"), path) && !strcmp(field(row, "case"), name))
			return row;
	}
	return NULL;
}

static bool is_stock(const char *path)
{
	return !strcmp(path, "stock");
}

/* A path without locks has one figure, which also stands beside stock's unlocked one. */
static const json_t *find_cell(const json_t *rows, const char *path, const char *name)
{
	const json_t *row = find_row(rows, path, name);
	const char *suffix = strstr(name, UNLOCKED);

	if (row || !suffix || is_stock(path) || !strcmp(path, "verbs"))
		return row;
	return find_row(rows, path, text_of("%.*s", (int)(suffix - name), name));
}

static void print_figure(double value, int decimals)
{
	if (value > 0)
		printf(" %6.*f", value < 1000 ? decimals : 0, value);
	else
		printf(" %6s", "-");
}

static void print_ratio(double ratio)
{
	if (isnormal(ratio))
		printf(" %4.1fx", ratio);
	else
		printf("%6s", "");
}

static void print_line(const json_t *rows, json_t *paths, const char *name)
{
	const json_t *stock = find_cell(rows, "stock", name);
	const char *path;
	json_t *first;

	printf("%-*s", NAME_WIDTH, name);
	json_object_foreach(paths, path, first) {
		const json_t *row = find_cell(rows, path, name);

		putchar('|');
		print_figure(figure(row, "instructions"), 0);
		print_figure(figure(row, "ns"), 1);
		if (!is_stock(path)) {
			print_ratio(figure(stock, "instructions") / figure(row, "instructions"));
			print_ratio(figure(stock, "ns") / figure(row, "ns"));
		}
		putchar(' ');
	}
	putchar('\n');
}

static void print_heading(const char *nic, json_t *paths)
{
	const char *path;
	json_t *first;

	putchar('\n');
	json_object_foreach(paths, path, first) {
		printf("%s, %s: %s\n", nic, path, field(first, "library"));
	}
	printf("\n%-*s", NAME_WIDTH, nic);
	json_object_foreach(paths, path, first) {
		printf("| %-*s", FIGURES_WIDTH - 1 + (is_stock(path) ? 0 : RATIOS_WIDTH - 1), path);
	}
	printf("\n%-*s", NAME_WIDTH, "for each operation");
	json_object_foreach(paths, path, first) {
		printf("| %6s %6s%s ", "instr", "ns", is_stock(path) ? "" : " fewer  less");
	}
	putchar('\n');
}

/* Over the cases of @transport that post or poll on one QP, with default locking. */
static void print_mean(const json_t *rows, const char *transport)
{
	double fewer = 0, less = 0;
	int cases = 0;
	json_t *ours;
	size_t i;

	json_array_foreach(rows, i, ours) {
		const char *name = field(ours, "case");
		const json_t *stock = find_cell(rows, "stock", name);

		if (!stock || strcmp(field(ours, "path"), "verbs") != 0 ||
		    strcmp(field(ours, "transport"), transport) != 0 || strstr(name, UNLOCKED) ||
		    strstr(name, "_qp") || strstr(name, "_threads"))
			continue;
		fewer += log(figure(stock, "instructions") / figure(ours, "instructions"));
		less += log(figure(stock, "ns") / figure(ours, "ns"));
		cases++;
	}
	if (cases < 2)
		return;
	printf("Our verbs on %s, geometric mean of %d cases: ", transport, cases);
	if (isfinite(fewer))
		printf("%.2fx fewer instructions, ", exp(fewer / cases));
	printf("%.2fx less time\n", exp(less / cases));
}

static void print_notes(const json_t *rows)
{
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (figure(row, "bytes") > 0)
			printf("Memory for each QP, %s: %.0f bytes\n", field(row, "path"),
			       figure(row, "bytes"));
		if (figure(row, "qps") > 0 && !strcmp(field(row, "path"), "verbs"))
			printf("%s has %.0f QPs on one CQ\n", field(row, "case"),
			       figure(row, "qps"));
	}
	print_mean(rows, "srd");
	print_mean(rows, "dc");
	print_mean(rows, "rc");
}

void print_bench_table(const char *nic, const json_t *rows)
{
	json_auto_t *paths = first_row_by(rows, "path"), *names = first_row_by(rows, "case");
	json_t *first;
	const char *name;

	print_heading(nic, paths);
	json_object_foreach(names, name, first) {
		print_line(rows, paths, name);
	}
	print_notes(rows);
}
