/* SPDX-License-Identifier: BSD-2-Clause */
/* What `fi_comp bench` prints. */
#include <string.h>

#include "bench.h"
#include "stats/record.h"

static bool has_format(const json_t *result, const char *format)
{
	return text_of(result, "format") && !strcmp(text_of(result, "format"), format);
}

static void print_capture(const json_t *result)
{
	const json_t *sizes = member(result, "sizes");
	double processes = number_of(result, "processes"), sent = number_of(result, "bytes");
	double kept =
		number_of(result, "measured_bytes") + number_of(sizes, comp_size_class_key(0));

	printf("%s%s", bytes_text(kept), kept < sent ? ", from all through about " : ", all");
	printf("%s that %.0f process%s sent\n", kept < sent ? bytes_text(sent) : "", processes,
	       plural(processes, "es"));
	for (unsigned int i = 0; i < COMP_SIZE_CLASSES; i++) {
		double bytes = number_of(sizes, comp_size_class_key(i));

		if (bytes)
			printf("  %5.1f%% in messages of %s%s\n", percent(bytes, kept),
			       size_class_text(i),
			       i ? "" : ", which go raw and are not in the table");
	}
}

static void print_extent(const json_t *result)
{
	double measured = number_of(result, "measured_bytes");

	if (json_is_null(member(result, "bytes")))
		printf("the first %s\n", bytes_text(measured));
	else if (measured < number_of(result, "data_bytes"))
		printf("%s, from all over its %s\n", bytes_text(measured),
		       bytes_text(number_of(result, "bytes")));
	else
		printf("%s%s\n", bytes_text(measured),
		       measured <= COMP_EAGER_MAX ? ", and comp sends up to 4096 bytes raw" : "");
}

static void print_header(const json_t *result)
{
	static const char *const layout[] = { "fields", "nx", "ny" };
	const char *name, *joint = "";
	json_t *unused;

	if (!member(result, "types"))
		return;
	printf("  its %s header says ", text_of(result, "format"));
	json_object_foreach(member(result, "types"), name, unused) {
		printf("%s%s", joint, name);
		joint = " and ";
	}
	joint = "; measured with";
	for (size_t i = 0; i < ARRAY_SIZE(layout); i++) {
		if (!number_of(result, layout[i]))
			continue;
		printf("%s --%s %.0f", joint, layout[i], number_of(result, layout[i]));
		joint = "";
	}
	putchar('\n');
}

static void print_limit(const json_t *figures, const char *key)
{
	double gigabits = number_of(figures, key) / 1e9;

	if (gigabits)
		printf(" %10.*f Gb/s", gigabits < 1 ? 2 : gigabits < 10, gigabits);
	else
		printf(" %15s", "never");
}

static void print_codecs(const json_t *codecs)
{
	json_t *figures;
	size_t i;

	if (json_array_size(codecs))
		printf("  %-10s %9s %11s %11s %15s %15s\n", "codec", "ratio", "encode", "decode",
		       "full gain below", "pays below");
	json_array_foreach(codecs, i, figures) {
		printf("  %-10s %9.2f %9s/s %9s/s", text_of(figures, "codec"),
		       number_of(figures, "ratio"),
		       bytes_text(number_of(figures, "encode_bytes_per_second")),
		       bytes_text(number_of(figures, "decode_bytes_per_second")));
		print_limit(figures, "full_gain_below_bits_per_second");
		print_limit(figures, "pays_below_bits_per_second");
		putchar('\n');
	}
}

static void print_speed(double bits)
{
	printf("%.5g %cb/s", bits / (bits < 1e9 ? 1e6 : 1e9), bits < 1e9 ? 'M' : 'G');
}

static void print_verdict(const json_t *estimate)
{
	double speed = number_of(estimate, "link_bits_per_second");
	double ranks = number_of(estimate, "ranks_per_link");
	const char *reason = text_of(estimate, "reason");

	printf("  estimate for %s at ", text_of(estimate, "over"));
	print_speed(speed);
	if (ranks > 1) {
		printf(" shared by %.0f ranks, or ", ranks);
		print_speed(speed / ranks);
		fputs(" each", stdout);
	}
	printf(":\n    transfers %.2fx as fast in an exchange, and %.2fx in a one-way stream\n",
	       number_of(estimate, "exchange_speedup"), number_of(estimate, "stream_speedup"));
	if (!reason)
		printf("  verdict: comp %s\n", text_of(estimate, "verdict"));
	else if (!strcmp(reason, "small"))
		puts("  verdict: no gain, since messages of up to 4096 bytes go raw");
	else if (!strcmp(reason, "incompressible"))
		puts("  verdict: no gain, since the data does not shrink");
	else
		puts("  verdict: no gain, since a core would be the limit and not the link");
}

static void print_warnings(const json_t *result)
{
	if (text_of(result, "compressed"))
		printf("  It is already compressed (%s). If your job sends what is inside, unpack "
		       "it first.\n",
		       text_of(result, "compressed"));
	if (has_format(result, "zip"))
		puts("  It is a zip archive, measured as bytes. Unpack it to have .npy headers "
		     "read.");
	if (number_of(result, "constant_share") >= 0.5)
		printf("  WARNING: %.0f%% of this data is runs of one value, as in a benchmark's "
		       "constant\n  buffers. Unless your job's is too, these figures mislead.\n",
		       100 * number_of(result, "constant_share"));
	if (number_of(result, "within_bound_share") >= 0.5)
		printf("  WARNING: %.0f%% of the values are smaller than the bound, so lossy wipes "
		       "them out.\n  Are --type and --bound right?\n",
		       100 * number_of(result, "within_bound_share"));
}

void print_result(const json_t *result)
{
	printf("%s: ", printable(text_of(result, "file")));
	if (has_format(result, "capture"))
		print_capture(result);
	else
		print_extent(result);
	print_header(result);
	print_codecs(member(result, "codecs"));
	if (member(result, "estimate"))
		print_verdict(member(result, "estimate"));
	print_warnings(result);
	putchar('\n');
	fflush(stdout);
}

void print_legend(const struct link *link)
{
	printf("Speeds are for one core (%s), from %s. On a link below the first\n"
	       "limit, a long transfer is faster by the whole ratio; at the second, no faster.\n"
	       "Over tcp the same core also sends the bytes, so there both limits are lower.\n",
	       comp_pack_isa(), measures_cold ? "cold memory" : "its cache");
	if (link->speed)
		puts("An estimate is of the time spent waiting for transfers, on CPUs like this "
		     "one.\n"
		     "A whole job gains less; 'fi_comp compare' measures that.");
	else
		puts("For a verdict, name your link, as in --link 25G.");
}
