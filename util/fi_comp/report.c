/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_comp report: a job's statistics in words. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "page.h"

void name_skipped_files(const json_t *summary)
{
	json_t *file;
	size_t i;

	json_array_foreach(member(summary, "skipped"), i, file)
		say("skipped %s: %s", printable(text_of(file, "file")),
		    printable(text_of(file, "reason")));
}

static void print_keys(FILE *file, const char *joint, json_t *object)
{
	const char *key;
	json_t *unused;

	json_object_foreach(object, key, unused) {
		fprintf(file, "%s%s", joint, printable(key));
		joint = " and ";
	}
}

static void print_who(FILE *file, const char *lead, const json_t *summary)
{
	double processes = number_of(summary, "processes"), hosts = number_of(summary, "hosts");
	json_t *interfaces = member(member(summary, "totals"), "interfaces");

	fprintf(file, "%s%.0f process%s on %.0f host%s used comp", lead, processes,
		plural(processes, "es"), hosts, plural(hosts, "s"));
	print_keys(file, " over ", member(member(summary, "totals"), "endpoints"));
	print_keys(file, json_object_size(interfaces) == 1 ? ", interface " : ", interfaces ",
		   interfaces);
	fputc('\n', file);
}

/* Does not end the line. */
static void print_sent(FILE *file, double plain, double wire)
{
	fprintf(file, "sent %s as %s", bytes_text(plain), bytes_text(wire));
	if (wire < plain)
		fprintf(file, ": saved %s (%.0f%%)", bytes_text(plain - wire),
			percent(plain - wire, plain));
	else
		fputs(", headers included: saved nothing", file);
}

static void print_network(FILE *file, const char *lead, const json_t *network)
{
	double plain = number_of(network, "plain_bytes"), wire = number_of(network, "wire_bytes");

	fputs(lead, file);
	if (plain || wire)
		print_sent(file, plain, wire);
	else
		fputs("nothing crossed the network", file);
	if (wire < plain)
		fprintf(file, ", ratio %.2f", ratio(plain, wire));
	fputc('\n', file);
}

static void print_within_hosts(FILE *file, const char *lead, const json_t *totals)
{
	const json_t *sent = member(totals, "sent"), *network = member(totals, "network");
	double plain = number_of(sent, "plain_bytes") - number_of(network, "plain_bytes");
	double wire = number_of(sent, "wire_bytes") - number_of(network, "wire_bytes");
	double shared = number_of(sent, "shared_memory_bytes");

	if (plain <= 0)
		return;
	fprintf(file, "%swithin hosts, ", lead);
	print_sent(file, plain, wire);
	fputc('\n', file);
	if (shared)
		fprintf(file,
			"%s%s of that went through shared memory, which is never compressed\n",
			lead, bytes_text(shared));
}

static double bytes_under(const json_t *totals, const char *side, const char *codec)
{
	return number_of(member(member(member(totals, side), "codecs"), codec), "plain_bytes");
}

/* The bytes that did not arrive just as they were sent. */
static void print_losses(FILE *file, const char *lead, const json_t *totals)
{
	double lossy = bytes_under(totals, "sent", "lossy");
	double missing = bytes_under(totals, "received", "missing");

	if (lossy)
		fprintf(file, "%s%s went with loss, within the error bounds that the program set\n",
			lead, bytes_text(lossy));
	if (missing)
		fprintf(file,
			"%sWARNING: %s could not be decoded for want of a plug-in. Give every rank "
			"the same FI_OFI_COMP_PLUGINS.\n",
			lead, bytes_text(missing));
}

void print_figures(FILE *file, const char *lead, const json_t *summary)
{
	const json_t *totals = member(summary, "totals");

	print_who(file, lead, summary);
	print_network(file, lead, member(totals, "network"));
	print_within_hosts(file, lead, totals);
	print_losses(file, lead, totals);
}

bool print_failures(FILE *file, const char *lead, const json_t *summary)
{
	const json_t *failures = member(summary, "failures");
	json_t *failure;
	size_t i;

	json_array_foreach(failures, i, failure) {
		double others = number_of(failure, "hosts") - 1;

		fprintf(file, "%scomp did not open on %s", lead,
			printable(text_of(failure, "host")));
		if (others)
			fprintf(file, " and %.0f other host%s", others, plural(others, "s"));
		fprintf(file, ": %s. Run 'fi_comp check' there.\n",
			printable(text_of(failure, "cause")));
	}
	return json_array_size(failures);
}

void print_gaps(FILE *file, const char *lead, const json_t *summary)
{
	double ranks = number_of(summary, "ranks"),
	       reporting = number_of(summary, "ranks_reporting");
	double unfinished = number_of(summary, "unfinished");

	if (reporting < ranks)
		fprintf(file,
			"%sWARNING: these figures cover only %.0f of %.0f ranks. The others did "
			"not "
			"use comp, or could not write to this folder.\n",
			lead, reporting, ranks);
	if (unfinished)
		fprintf(file,
			"%s%.0f process%s had not exited normally, so the totals are too low\n",
			lead, unfinished, plural(unfinished, "es"));
}

static void print_codecs(const json_t *totals)
{
	const json_t *sent = member(totals, "sent");
	const json_t *decoders = member(member(totals, "received"), "codecs");
	const char *name;
	json_t *codec;

	printf("\n%-12s %9s %7s %9s %7s %10s %10s\n", "codec", "plain", "share", "coded", "ratio",
	       "encoding", "decoding");
	json_object_foreach(member(sent, "codecs"), name, codec) {
		double plain = number_of(codec, "plain_bytes");
		double coded = number_of(codec, "coded_bytes");

		printf("%-12s %9s %6.1f%% %9s %7.2f %8.3f s %8.3f s\n", printable(name),
		       bytes_text(plain), percent(plain, number_of(sent, "plain_bytes")),
		       bytes_text(coded), ratio(plain, coded),
		       number_of(codec, "nanoseconds") / 1e9,
		       number_of(member(decoders, name), "nanoseconds") / 1e9);
	}
}

const char *reason_text(const char *key)
{
	static const char *const reasons[][2] = {
		{ "small", "small messages and atomics" },
		{ "same_node", "they went through shared memory" },
		{ "turned_off", "the codec was set to none" },
		{ "incompressible", "the data did not shrink" },
		{ "link_too_fast", "the link was faster than compressing" },
		{ "probing", "measuring the link" },
		{ "target_away", "the target of a write was not polling" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
		if (!strcmp(key, reasons[i][0]))
			return reasons[i][1];
	}
	return printable(key);
}

static void print_raw(const json_t *totals)
{
	const char *key, *title = "\nwhy bytes went raw\n";
	json_t *count;

	json_object_foreach(member(totals, "raw_bytes"), key, count) {
		double bytes = json_number_value(count);

		if (!bytes)
			continue;
		printf("%s%9s %6.1f%%  %s\n", title, bytes_text(bytes),
		       percent(bytes, number_of(member(totals, "sent"), "plain_bytes")),
		       reason_text(key));
		title = "";
	}
}

static void print_device(const char *verb, const json_t *side)
{
	double kernel = number_of(member(side, "device"), "kernel_bytes");
	double cpu = number_of(member(side, "device"), "cpu_bytes");

	if (kernel || cpu)
		printf("GPU memory %s: %s by kernels, %s by the CPU\n", verb, bytes_text(kernel),
		       bytes_text(cpu));
}

static void print_peers(const json_t *peers)
{
	json_t *peer;
	size_t i;

	if (json_array_size(peers))
		printf("\n%9s %9s  busiest peers\n", "plain", "wire");
	json_array_foreach(peers, i, peer)
		printf("%9s %9s  %s -> %s\n", bytes_text(number_of(peer, "plain_bytes")),
		       bytes_text(number_of(peer, "wire_bytes")), printable(text_of(peer, "from")),
		       printable(text_of(peer, "to")));
}

static void print_report(const json_t *summary)
{
	const json_t *totals = member(summary, "totals");

	print_figures(stdout, "", summary);
	print_gaps(stdout, "", summary);
	print_failures(stdout, "", summary);
	print_codecs(totals);
	print_raw(totals);
	putchar('\n');
	print_device("encoded", member(totals, "sent"));
	print_device("decoded", member(totals, "received"));
	printf("peak memory of any process: %s in comp's buffers, %s resident in all\n",
	       bytes_text(number_of(summary, "peak_buffer_bytes")),
	       bytes_text(number_of(summary, "peak_resident_bytes")));
	print_peers(member(summary, "busiest_peers"));
}

static bool save_page(const char *path, const char *folder, const json_t *summary,
		      const json_t *processes)
{
	FILE *file = strcmp(path, "-") != 0 ? fopen(path, "w") : stdout;
	bool saved = file;

	if (file)
		write_page(file, folder, summary, processes);
	if (file && file != stdout) {
		saved = !ferror(file);
		saved &= !fclose(file);
	}
	if (!saved)
		say("cannot write %s: %s", printable(path), strerror(errno));
	else if (file != stdout)
		say("wrote %s", printable(path));
	return saved;
}

static int report_main(int argc, char **argv)
{
	static const struct option options[] = { { "html", required_argument, NULL, 'p' },
						 COMMON_OPTIONS };
	json_t *names, *summary, *processes;
	const char *folder, *page = NULL;
	bool found, saved;

	while (next_option(argc, argv, options) != -1)
		page = optarg;
	if (optind != argc - 1)
		usage_error("report takes one folder%s",
			    page ? ", as in: fi_comp report --html page.html DIR" : "");
	if (as_json && page && !strcmp(page, "-"))
		usage_error("--json and --html cannot both have standard output");
	folder = argv[optind];
	names = list_folder(folder);
	if (!names) {
		say("cannot read the folder %s: %s", printable(folder), strerror(errno));
		return EXIT_FAILURE;
	}
	processes = page ? must(json_array()) : NULL;
	summary = summarise(folder, names, NULL, processes);
	found = number_of(summary, "processes");
	name_skipped_files(summary);
	saved = !found || !page || save_page(page, folder, summary, processes);
	if (as_json)
		print_json(stdout, summary);
	else if (found && !page)
		print_report(summary);
	else if (!found)
		print_failures(stderr, "fi_comp: ", summary);
	if (!found && json_array_size(member(summary, "skipped")))
		say("%s has no statistics that can be read", printable(folder));
	else if (!found)
		say("%s has no statistics. No process used comp with FI_OFI_COMP_STATS set to it",
		    printable(folder));
	json_decref(summary);
	json_decref(processes);
	json_decref(names);
	return found && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command report_command = {
	.name = "report",
	.summary = "Sum the statistics that a job left in a folder",
	.help = "usage: fi_comp report [--html FILE] [--json] DIR\n\n"
		"Sums the files that processes write when FI_OFI_COMP_STATS names DIR, as it does\n"
		"under 'fi_comp run --stats DIR'. Any other file is named and skipped.\n\n"
		"  --html FILE  write one self-contained page, with charts; - is standard output\n"
		"  --json       print the sums as JSON\n",
	.main = report_main,
};
