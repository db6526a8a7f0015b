/* SPDX-License-Identifier: BSD-2-Clause */
/* A job's statistics as one page. Every text from a file goes through html_text(). */
#include "page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stats/record.h"

static const char head[] =
	"<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
	"<meta name=viewport content='width=device-width, initial-scale=1'>\n"
	"<meta http-equiv=Content-Security-Policy "
	"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<style>\n"
	":root { color-scheme: light dark; --paper: #fff; --ink: #1c2430; --faint: #5b6675;\n"
	"  --rule: #dde2e9; --plain: #b4cdea; --coded: #1f5fa8; --ratio: #b45309 }\n"
	"@media (prefers-color-scheme: dark) { :root { --paper: #14181e; --ink: #e4e8ee;\n"
	"  --faint: #9aa5b4; --rule: #2e3641; --plain: #35506f; --coded: #74b0f4;\n"
	"  --ratio: #f0a94b } }\n"
	"body { font: 15px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto;\n"
	"  padding: 0 1rem; background: var(--paper); color: var(--ink) }\n"
	"h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.1rem; margin: 2.2rem 0 .2rem }\n"
	"h1, p, .name { overflow-wrap: anywhere } section { overflow-x: auto }\n"
	"p { margin: .2rem 0 .6rem; color: var(--faint); white-space: pre-line }\n"
	".warning { color: var(--ratio); font-weight: 600 }\n"
	"dl { display: flex; flex-wrap: wrap; gap: .8rem; margin: 1.2rem 0 }\n"
	"dl div { flex: 1 8rem; padding: .6rem .9rem; border: 1px solid var(--rule);\n"
	"  border-radius: 6px }\n"
	"dt { color: var(--faint) } dd { margin: 0; font-size: 1.6rem; font-weight: 600 }\n"
	"table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
	"th { color: var(--faint); font-weight: 400 }\n"
	"th, td { padding: .3rem .5rem; border-bottom: 1px solid var(--rule); text-align: right;\n"
	"  white-space: nowrap }\n"
	".name { text-align: left; white-space: normal; width: 38%; min-width: 8rem }\n"
	".bar { width: 26% } .bar div { height: .8rem }\n"
	"i { display: inline-block; width: .7em; height: .7em; margin-right: .3em }\n"
	".plain { background: var(--plain); fill: var(--plain) }\n"
	".coded { background: var(--coded); fill: var(--coded) }\n"
	".ratio { fill: var(--ratio) } .empty { fill: var(--rule); fill-opacity: .4 }\n"
	"svg { display: block; width: 100%; min-width: 34rem; font-size: 13px }\n"
	"text { fill: var(--faint) } line { stroke: var(--rule) }\n"
	"</style>\n";

#define KEY "<i class=plain></i>plain bytes, and <i class=coded></i>what they became"

struct row {
	const char *name; /* as HTML */
	double plain, coded;
};

static void start_section(FILE *file, const char *title, const char *remark)
{
	fprintf(file, "<section>\n<h2>%s</h2>\n<p>%s</p>\n", title, remark);
}

static void start_table(FILE *file, const char *name, const char *coded)
{
	fprintf(file,
		"<table>\n<tr><th class=name>%s<th class=bar><th>share<th>plain<th>%s<th>ratio\n",
		name, coded);
}

static void write_row(FILE *file, struct row row, double whole)
{
	fprintf(file,
		"<tr><td class=name>%s<td class=bar><div class=plain style='width: %.1f%%'>"
		"<div class=coded style='width: "
		"%.1f%%'></div></div><td>%.1f%%<td>%s<td>%s<td>%.2f\n",
		row.name, fmin(percent(row.plain, whole), 100),
		fmin(percent(row.coded, row.plain), 100), percent(row.plain, whole),
		bytes_text(row.plain), bytes_text(row.coded), ratio(row.plain, row.coded));
}

static struct row row_of(const char *name, const json_t *counts, const char *coded)
{
	return (struct row){ html_text(name), number_of(counts, "plain_bytes"),
			     number_of(counts, coded) };
}

static void write_missing(FILE *file)
{
	fputs("<p>Nothing was sent, or these files are from a comp that did not record this.</p>\n",
	      file);
}

/* The lines of the plain report. */
static void write_lines(FILE *file, const json_t *summary, bool warnings)
{
	char *text = NULL, *rest;
	size_t len;
	FILE *lines = must(open_memstream(&text, &len));

	if (warnings) {
		print_gaps(lines, "", summary);
		print_failures(lines, "", summary);
	} else {
		print_figures(lines, "", summary);
	}
	fclose(lines);
	fputs(warnings ? "<p class=warning>" : "<p>", file);
	for (char *line = strtok_r(must(text), "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		fprintf(file, "%s\n", html_text(line));
	fputs("</p>\n", file);
	free(text);
}

static void write_headline(FILE *file, const json_t *network)
{
	double plain = number_of(network, "plain_bytes"), wire = number_of(network, "wire_bytes");

	if (plain)
		fprintf(file,
			"<dl><div><dt>sent to other hosts<dd>%s</div><div><dt>on the "
			"wire<dd>%s</div>"
			"<div><dt>saved<dd>%.0f%%</div><div><dt>ratio<dd>%.2f</div></dl>\n",
			bytes_text(plain), bytes_text(wire), percent(fmax(plain - wire, 0), plain),
			ratio(plain, wire));
}

/* Some processes of a job may have run an older comp. */
static void write_coverage(FILE *file, json_t *parts, double whole)
{
	const char *key;
	double sum = 0;
	json_t *part;

	json_object_foreach(parts, key, part)
		sum += number_of(part, "plain_bytes");
	if (sum && percent(sum, whole) < 99)
		fprintf(file,
			"<p class=warning>Older files lack this, so it covers %.0f%% of the "
			"bytes.</p>\n",
			percent(sum, whole));
}

static void write_timeline(FILE *file, const json_t *summary, double whole)
{
	start_section(file, "Over time", "What all processes sent: " KEY ".");
	if (!draw_timeline(file, summary))
		write_missing(file);
	write_coverage(file, member(summary, "timeline"), whole);
	fputs("</section>\n", file);
}

static void write_sizes(FILE *file, json_t *sizes, double whole)
{
	start_section(file, "By message size",
		      "As libfabric saw them: an MPI may cut a message into several.");
	if (sizes) {
		start_table(file, "size", "coded");
		for (unsigned int i = 0; i < COMP_SIZE_CLASSES; i++) {
			const json_t *counts = member(sizes, comp_size_class_key(i));

			if (number_of(counts, "plain_bytes"))
				write_row(file, row_of(size_class_text(i), counts, "coded_bytes"),
					  whole);
		}
		fputs("</table>\n", file);
	} else {
		write_missing(file);
	}
	write_coverage(file, sizes, whole);
	fputs("</section>\n", file);
}

static void write_pairs(FILE *file, const json_t *summary, const json_t *processes, double whole)
{
	json_t *peer;
	size_t i;

	start_section(file, "Between ranks",
		      "Each row sent to each column; the stronger the colour, the more. A process "
		      "records its 16 busiest peers.");
	draw_pairs(file, processes);
	start_table(file, "busiest pairs", "wire");
	json_array_foreach(member(summary, "busiest_peers"), i, peer) {
		char *name =
			format_text("%s \u2192 %s", text_of(peer, "from"), text_of(peer, "to"));

		write_row(file, row_of(name, peer, "wire_bytes"), whole);
		free(name);
	}
	fputs("</table>\n</section>\n", file);
}

static void write_codecs(FILE *file, json_t *codecs, double whole)
{
	const char *name;
	json_t *codec;

	start_section(file, "By codec", "Raw bytes are under none.");
	start_table(file, "codec", "coded");
	json_object_foreach(codecs, name, codec)
		write_row(file, row_of(name, codec, "coded_bytes"), whole);
	fputs("</table>\n</section>\n", file);
}

static void write_raw(FILE *file, json_t *reasons, double whole)
{
	const char *key;
	json_t *count;

	start_section(file, "Why data went raw", "As a share of all that was sent.");
	fputs("<table>\n<tr><th class=name>reason<th class=bar><th>share<th>bytes\n", file);
	json_object_foreach(reasons, key, count) {
		double bytes = json_number_value(count);

		if (bytes)
			fprintf(file,
				"<tr><td class=name>%s<td class=bar><div class=coded style='width: "
				"%.1f%%'></div><td>%.1f%%<td>%s\n",
				html_text(reason_text(key)), fmin(percent(bytes, whole), 100),
				percent(bytes, whole), bytes_text(bytes));
	}
	fputs("</table>\n</section>\n", file);
}

static void write_skipped(FILE *file, const json_t *skipped)
{
	json_t *entry;
	size_t i;

	if (json_array_size(skipped))
		fputs("<h2>Files that were skipped</h2>\n", file);
	json_array_foreach(skipped, i, entry)
		fprintf(file, "<p>%s: %s</p>\n", html_text(text_of(entry, "file")),
			html_text(text_of(entry, "reason")));
}

void write_page(FILE *file, const char *folder, const json_t *summary, const json_t *processes)
{
	const json_t *totals = member(summary, "totals"), *sent = member(totals, "sent");
	double whole = number_of(sent, "plain_bytes");

	fprintf(file, "%s<title>comp: %s</title>\n<h1>What comp did: %s</h1>\n", head,
		html_text(folder), html_text(folder));
	write_lines(file, summary, false);
	write_lines(file, summary, true);
	write_headline(file, member(totals, "network"));
	write_timeline(file, summary, whole);
	write_sizes(file, member(totals, "sizes"), whole);
	write_pairs(file, summary, processes, whole);
	write_codecs(file, member(sent, "codecs"), whole);
	write_raw(file, member(totals, "raw_bytes"), whole);
	write_skipped(file, member(summary, "skipped"));
	fputs("</html>\n", file);
}
