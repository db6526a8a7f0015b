/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_comp bench: what each codec makes of a user's data, and on which links that pays. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "settings/units.h"

struct bench {
	struct comp_shape shape;
	struct link link;
	size_t files, done;
	int status;
};

/*
 * A transfer runs at the least of the encoder's speed, the decoder's, and ratio times the link's.
 * So it beats raw on any link that is slower than both.
 */
static json_t *describe(const char *codec, const struct sample *sample, const struct cost *costs)
{
	double plain = (double)sample->len, ratio, encode, decode, limit;
	struct cost sum = { 0 };

	for (size_t i = 0; i < sample->count; i++) {
		sum.coded_len += costs[i].coded_len;
		sum.encoding += costs[i].encoding;
		sum.decoding += costs[i].decoding;
	}
	ratio = plain / (double)sum.coded_len;
	encode = plain / fmax(sum.encoding, 1e-9);
	decode = plain / fmax(sum.decoding, 1e-9);
	limit = ratio >= LEAST_GAIN && plain > COMP_EAGER_MAX ? 8 * fmin(encode, decode) : 0;
	return must(json_pack("{ss sI sf sf sf sf sf}", "codec", codec, "coded_bytes",
			      (json_int_t)sum.coded_len, "ratio", ratio, "encode_bytes_per_second",
			      encode, "decode_bytes_per_second", decode,
			      "full_gain_below_bits_per_second", limit / ratio,
			      "pays_below_bits_per_second", limit));
}

/* Whether the shape of any piece selects the codec. */
static bool is_selected(enum comp_codec_id id, const struct sample *sample)
{
	for (size_t i = 0; i < sample->count; i++) {
		struct comp_shape shape = sample->pieces[i].shape;

		if (id != COMP_CODEC_LOSSY)
			shape.bound = 0;
		if (comp_codec_for_shape(&shape)->id == id)
			return true;
	}
	return false;
}

static size_t list_codecs(const struct sample *sample, double bound,
			  const struct comp_codec **codecs)
{
	size_t count = 0;

	while (sample->count && comp_codec_choice(COMP_CODEC_NONE + 1 + count)) {
		codecs[count] = comp_codec_choice(COMP_CODEC_NONE + 1 + count);
		count++;
	}
	if (is_selected(COMP_CODEC_GRID, sample))
		codecs[count++] = comp_codec_by_id(COMP_CODEC_GRID);
	if (is_selected(COMP_CODEC_LOSSY, sample))
		codecs[count++] = comp_codec_by_id(COMP_CODEC_LOSSY);
	else if (bound)
		say("a bound of %g is too small to change any value, so lossy is left out", bound);
	return count;
}

/* Only where the file is one array. */
static void describe_layout(const struct sample *sample, json_t *result)
{
	const struct piece *first = sample->pieces;

	if (first && first->shape.type && (double)first->size == number_of(result, "data_bytes"))
		json_object_update_new(result, json_pack("{sI sI sI}", "fields",
							 (json_int_t)first->shape.fields, "nx",
							 (json_int_t)first->shape.nx, "ny",
							 (json_int_t)first->shape.ny));
}

/* Returns the problem, to be freed, or NULL. */
static char *measure_all(const struct bench *bench, const struct sample *sample, json_t *figures,
			 struct cost **costs)
{
	const struct comp_codec *codecs[COMP_NUMBER_COUNT];
	size_t count = list_codecs(sample, bench->shape.bound, codecs);

	for (size_t i = 0; i < count; i++) {
		struct cost **own = &costs[comp_codec_number(codecs[i]->id)];
		double span = 1 / (double)(bench->files * count);

		*own = measure(codecs[i], sample, span * (double)(bench->done * count + i), span);
		if (!*own)
			return format_text(
				"%s did not restore the data; please %s", codecs[i]->name,
				comp_plugin_of(codecs[i]->id) ? "tell the plug-in's author"
							      : "report this");
		json_array_append_new(figures, describe(codecs[i]->name, sample, *own));
	}
	return NULL;
}

static char *bench_sample(const struct bench *bench, const struct sample *sample, json_t *result)
{
	struct cost *costs[COMP_NUMBER_COUNT] = { 0 };
	json_t *figures = must(json_array());
	char *problem = measure_all(bench, sample, figures, costs);

	hide_progress();
	if (!problem) {
		json_object_update(result, sample->facts);
		describe_layout(sample, result);
		json_object_update_new(
			result,
			json_pack("{sI sf so* sO so*}", "measured_bytes", (json_int_t)sample->len,
				  "constant_share", constant_share(sample), "within_bound_share",
				  bench->shape.bound ? json_real(vanishing_share(sample)) : NULL,
				  "codecs", figures, "estimate",
				  bench->link.speed ? estimate(&bench->link, sample, costs)
						    : NULL));
	}
	for (size_t i = 0; i < ARRAY_SIZE(costs); i++)
		free(costs[i]);
	json_decref(figures);
	return problem;
}

static json_t *bench_file(struct bench *bench, const char *path)
{
	json_t *result = must(json_pack("{so}", "file", json_text(path)));
	struct sample sample;
	char *problem = read_sample(path, &sample);

	if (!problem && (problem = apply_shape(&bench->shape, path, &sample)))
		bench->status = EXIT_USAGE;
	if (!problem)
		problem = bench_sample(bench, &sample, result);
	if (problem) {
		say("%s: %s", printable(path), problem);
		json_object_set_new(result, "error", json_text(problem));
		bench->status = bench->status ? bench->status : EXIT_FAILURE;
	}
	free(problem);
	free_sample(&sample);
	return result;
}

static double parse_link(const char *text)
{
	double speed;

	if (!comp_parse_speed(text, &speed) || speed < COMP_SPEED_LEAST || speed > COMP_SPEED_MOST)
		usage_error("--link takes " COMP_SPEED_HELP
			    ", in quotes if it has a blank; not '%s'",
			    printable(text));
	return speed;
}

static void parse_options(int argc, char **argv, struct bench *bench)
{
	static const struct option options[] = { { "link", required_argument, NULL, 'l' },
						 { "ranks-per-link", required_argument, NULL, 'r' },
						 { "over", required_argument, NULL, 'o' },
						 { "type", required_argument, NULL, 't' },
						 { "fields", required_argument, NULL, 'f' },
						 { "nx", required_argument, NULL, 'x' },
						 { "ny", required_argument, NULL, 'y' },
						 { "bound", required_argument, NULL, 'b' },
						 COMMON_OPTIONS };
	struct link *link = &bench->link;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'l')
			link->speed = parse_link(optarg);
		else if (option == 'r')
			link->ranks = parse_count("ranks-per-link", optarg);
		else if (option == 'o')
			link->lower = parse_lower(optarg);
		else
			parse_shape_option(option, optarg, &bench->shape);
	}
	check_shape_options(&bench->shape);
	if (!link->speed && (link->ranks || link->lower))
		usage_error("--ranks-per-link and --over need --link");
	link->ranks = link->ranks ? link->ranks : 1;
	link->lower = link->lower ? link->lower : "tcp";
	bench->files = argc - optind;
	if (!bench->files)
		usage_error("bench needs a file of the data that your job sends, or a folder from "
			    "'fi_comp run --capture'");
}

static int bench_main(int argc, char **argv)
{
	struct bench bench = { 0 };
	bool measured = false;
	json_t *results;

	parse_options(argc, argv, &bench);
	if (!load_plugins())
		return EXIT_FAILURE;
	if (bench.link.speed && !strcmp(bench.link.lower, "tcp") &&
	    !(bench.link.cpu = measure_tcp()))
		say("cannot time tcp on the loopback interface, so the estimate leaves its work "
		    "out");
	results = must(json_pack("{ss sb s[]}", "vector_path", comp_pack_isa(), "cold_memory",
				 measures_cold, "files"));
	for (; bench.done < bench.files; bench.done++) {
		json_t *result = bench_file(&bench, argv[optind + bench.done]);

		measured |= !member(result, "error");
		if (!as_json && !member(result, "error"))
			print_result(result);
		json_array_append_new(member(results, "files"), result);
	}
	if (as_json)
		print_json(stdout, results);
	else if (measured)
		print_legend(&bench.link);
	json_decref(results);
	return bench.status;
}

const struct command bench_command = {
	.name = "bench",
	.summary = "Estimate whether comp would help with some data on a link",
	.help = "usage: fi_comp bench [OPTION...] FILE|DIR...\n\n"
		"Prints each codec's ratio and speed, and the link speed up to which it pays.\n"
		"DIR is from 'fi_comp run --capture DIR'. A FILE is a .npy or safetensors file,\n"
		"or holds bytes as your job sends them; - is standard input. Of each, 64 MiB at\n"
		"most are measured.\n\n"
		"  --link SPEED        add a verdict for this link: 25G, 10GbE, '9.41 Gbits/sec'\n"
		"  --ranks-per-link N  the ranks that send on it at once [1]\n"
		"  --over tcp|verbs    the provider below; tcp takes CPU time too [tcp]\n"
		"  --json              print the figures as JSON\n\n"
		"These describe each file as the C array TYPE[][NY][NX][FIELDS], as a program\n"
		"can with fi_comp_describe(). They add the codecs grid and lossy. A file's header\n"
		"gives all but the bound.\n\n"
		"  --type TYPE   int8, int16, int32, int64, f16, bf16, f32 or f64\n"
		"  --fields N    the values in a record\n"
		"  --nx N        the records in a row of a grid\n"
		"  --ny N        the rows in a plane of a 3-D grid\n"
		"  --bound E     the absolute error that lossy coding may give an f32 or f64\n",
	.main = bench_main,
};
