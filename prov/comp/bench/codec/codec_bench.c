/* SPDX-License-Identifier: BSD-2-Clause */
/* Ratio and one-core speed of every codec, and of Blosc and ZFP, on the user's files. */
#include "config.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#ifdef HAVE_BLOSC
#include <blosc.h>
#endif

#include "codec/state.h"
#include "described.h"

#define ENTRIES_MAX 24
#define FILES_MAX 256
#define RUNS_MAX 1000000
#define COLD_MIB 256

/* A file, and how it stands coded. A chunk that does not shrink has length 0 and is not decoded. */
struct payload {
	const char *name;
	size_t len;
	size_t step;		 /* from one chunk to the next that is coded */
	size_t element_size;	 /* told to Blosc */
	struct comp_shape shape; /* with the bound that this file comes to */
	uint8_t *plain, *coded, *decoded;
	size_t *coded_lens;
};

struct entry {
	char name[24];
	const struct comp_codec *codec;
	const struct pack_form *form;
	const char *blosc; /* the compressor behind Blosc's shuffle */
	bool described, lossy, zfp;
	double error; /* the worst in the latest file */
	double copy;  /* memcpy's GB/s on it */
	double ratio[FILES_MAX], encode[FILES_MAX], decode[FILES_MAX];
};

static struct entry entries[ENTRIES_MAX];
static size_t entry_count;
static struct comp_codec_state *state;
static size_t chunk_size = COMP_CHUNK_MAX, footprint, runs = 5;
static const char *only = "";
static bool separate, cold;
static struct comp_hint hint;
static struct comp_shape shape; /* its bound is a share of each file's range */

static double now(void)
{
	struct timespec ts;

	clock_gettime(cold ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &ts);
	return (double)ts.tv_sec + (double)ts.tv_nsec * 1e-9;
}

static size_t encode_chunk(const struct entry *entry, const struct payload *file, size_t offset,
			   size_t len)
{
	const uint8_t *src = file->plain + offset;
	uint8_t *dst = file->coded + offset;
	struct comp_hint *kept = cold && !separate ? &hint : NULL;
	struct comp_shape here = file->shape;

	here.offset = offset;
#ifdef HAVE_ZFP
	if (entry->zfp)
		return zfp_encode_chunk(&here, src, len, dst);
#endif
#ifdef HAVE_BLOSC
	if (entry->blosc) {
		int ret = blosc_compress_ctx(1, BLOSC_SHUFFLE, file->element_size, len, src, dst,
					     len - 1, entry->blosc, chunk_size, 1);

		return ret > 0 ? ret : 0;
	}
#endif
	if (separate || cold)
		state->pack.track.next = 0;
	if (entry->form)
		return pack_encode_hinted(entry->form, &state->pack, (struct pack_known){ 0 }, kept,
					  src, len, dst, len - 1);
	return comp_encode_hinted(entry->codec, state, entry->described ? &here : NULL, kept, src,
				  len, dst, len - 1);
}

static bool decode_chunk(const struct entry *entry, const struct payload *file, size_t offset,
			 size_t len, size_t coded_len)
{
	const uint8_t *src = file->coded + offset;
	uint8_t *dst = file->decoded + offset;

	if (!coded_len)
		return memcpy(dst, file->plain + offset, len);
#ifdef HAVE_ZFP
	if (entry->zfp)
		return zfp_decode_chunk(&file->shape, src, coded_len, dst, len);
#endif
#ifdef HAVE_BLOSC
	if (entry->blosc)
		return blosc_decompress_ctx(src, dst, len, 1) == (int)len;
#endif
	if (entry->form)
		return !pack_decode(entry->form, &state->pack, src, coded_len, dst, len);
	return !entry->codec->decode(state, src, coded_len, dst, len);
}

static size_t chunk_len(const struct payload *file, size_t offset)
{
	return file->len - offset < chunk_size ? file->len - offset : chunk_size;
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double sort_for_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

enum pass {
	PASS_COPY,
	PASS_ENCODE,
	PASS_DECODE,
};

/* Takes every chunk once. Returns GB/s, and clears *ok if a chunk does not decode. */
static double run_pass(const struct entry *entry, const struct payload *file, enum pass pass,
		       bool *ok)
{
	double start = now();

	for (size_t first = 0; first < file->step; first += chunk_size) {
		for (size_t offset = first; offset < file->len; offset += file->step) {
			size_t len = chunk_len(file, offset);
			size_t *coded_len = &file->coded_lens[offset / chunk_size];

			if (pass == PASS_COPY)
				memcpy(file->coded + offset, file->plain + offset, len);
			else if (pass == PASS_ENCODE)
				*coded_len = encode_chunk(entry, file, offset, len);
			else
				*ok &= decode_chunk(entry, file, offset, len, *coded_len);
		}
	}
	return (double)file->len / (now() - start) * 1e-9;
}

static double ratio_of(const struct payload *file)
{
	size_t wire = 0, i = 0;

	for (size_t offset = 0; offset < file->len; offset += chunk_size, i++)
		wire += file->coded_lens[i] ? file->coded_lens[i] : chunk_len(file, offset);
	return (double)file->len / (double)wire;
}

/* Sorts the figures of the runs. Noise can only lower a speed, but moves a share either way. */
static double pick_run(double *figures)
{
	double median = sort_for_median(figures, runs);

	return cold ? median : figures[runs - 1];
}

/* Fails if any of the runs does not give the file back. */
static bool measure(struct entry *entry, const struct payload *file, size_t index)
{
	static double copy[RUNS_MAX], encode[RUNS_MAX], decode[RUNS_MAX];

	hint = (struct comp_hint){ 0 };
	/* No pass is to be timed with page faults in it. */
	memset(file->coded, 0xa5, file->len);
	for (size_t run = 0; run < runs; run++) {
		bool ok = true;

		memset(file->decoded, 0xa5, file->len);
		copy[run] = cold ? run_pass(entry, file, PASS_COPY, &ok) : 1;
		encode[run] = run_pass(entry, file, PASS_ENCODE, &ok) / copy[run];
		decode[run] = run_pass(entry, file, PASS_DECODE, &ok) / copy[run];
		if (!ok || (!entry->lossy && memcmp(file->plain, file->decoded, file->len) != 0))
			return false;
	}
	entry->ratio[index] = ratio_of(file);
	entry->copy = pick_run(copy);
	entry->encode[index] = pick_run(encode);
	entry->decode[index] = pick_run(decode);
	if (!entry->lossy)
		return true;
	entry->error = worst_error(&file->shape, file->plain, file->decoded, file->len);
	/* ZFP promises nothing for values that are not finite, so its error is only reported. */
	return entry->zfp || entry->error <= file->shape.bound;
}

/* From the bits that end a name such as wave.f64; 1 if there are none. */
static size_t element_size_of(const char *name)
{
	const char *suffix = strrchr(name, '.');
	unsigned long bits = suffix ? strtoul(suffix + strcspn(suffix, "123456789"), NULL, 10) : 0;

	return bits == 16 || bits == 32 || bits == 64 ? bits / 8 : 1;
}

static void payload_free(struct payload *file)
{
	free(file->plain);
	free(file->coded);
	free(file->decoded);
	free(file->coded_lens);
}

/* Returns NULL, or what is wrong. The caller frees the payload either way. */
static const char *payload_read(struct payload *file, FILE *stream)
{
	struct stat st;
	size_t len;

	if (fstat(fileno(stream), &st))
		return strerror(errno);
	if (!S_ISREG(st.st_mode) || !st.st_size)
		return "not a regular file with data in it";
	len = st.st_size;
	file->len = footprint > len ? (footprint + len - 1) / len * len : len;
	/* A cold chunk follows the last one in the file, but lies in the next copy of that. */
	file->step = cold ? (len / chunk_size + 1) * chunk_size : chunk_size;
	file->plain = malloc(file->len);
	file->coded = malloc(file->len);
	file->decoded = malloc(file->len);
	file->coded_lens = calloc(file->len / chunk_size + 1, sizeof(*file->coded_lens));
	if (!file->plain || !file->coded || !file->decoded || !file->coded_lens)
		return strerror(ENOMEM);
	if (fread(file->plain, 1, len, stream) != len)
		return "cannot be read to its end";
	for (size_t offset = len; offset < file->len; offset += len)
		memcpy(file->plain + offset, file->plain, len);
	return NULL;
}

static bool bench_file(const char *path, size_t index)
{
	struct payload file = { .name = basename(path), .element_size = element_size_of(path) };
	FILE *stream = fopen(path, "rb");
	const char *error = stream ? payload_read(&file, stream) : strerror(errno);

	if (stream)
		fclose(stream);
	assert(error || file.decoded);
	file.shape = shape;
	if (!error && shape.bound > 0)
		file.shape.bound *= value_range(&shape, file.plain, file.len);
	for (struct entry *entry = entries; !error && entry < entries + entry_count; entry++) {
		if (!measure(entry, &file, index)) {
			fprintf(stderr, "codec_bench: %s changed the data\n", entry->name);
			error = "the round trip failed";
			break;
		}
		printf("%-24s %-12s %8.3f %8.2f %8.2f", file.name, entry->name, entry->ratio[index],
		       entry->encode[index], entry->decode[index]);
		if (cold)
			printf(" %8.2f", entry->copy);
		if (entry->lossy)
			printf("  error %.3g, bound %.3g", entry->error, file.shape.bound);
		printf("\n");
	}
	if (error)
		fprintf(stderr, "codec_bench: %s: %s\n", path, error);
	payload_free(&file);
	return !error;
}

static void summarise(size_t files)
{
	printf("\n%-12s %10s %17s %17s\n", "", "geom. mean",
	       cold ? "median / memcpy" : "median GB/s",
	       cold ? "slowest / memcpy" : "slowest GB/s");
	printf("%-12s %10s %8s %8s %8s %8s\n", "codec", "ratio", "encode", "decode", "encode",
	       "decode");
	for (struct entry *entry = entries; entry < entries + entry_count; entry++) {
		double encode = sort_for_median(entry->encode, files);
		double decode = sort_for_median(entry->decode, files), logs = 0;

		for (size_t i = 0; i < files; i++)
			logs += log(entry->ratio[i]);
		printf("%-12s %10.3f %8.2f %8.2f %8.2f %8.2f\n", entry->name,
		       exp(logs / (double)files), encode, decode, entry->encode[0],
		       entry->decode[0]);
	}
}

static void add_entry(const char *prefix, const char *name, const struct entry *how)
{
	struct entry *entry = &entries[entry_count];

	*entry = *how;
	snprintf(entry->name, sizeof(entry->name), "%s%s", prefix, name);
	if (strstr(entry->name, only))
		entry_count++;
}

static void add_described_entries(void)
{
	struct comp_shape exact = shape;

	exact.bound = 0;
	add_entry("told-", comp_codec_for_shape(&exact)->name,
		  &(struct entry){ .codec = comp_codec_for_shape(&exact), .described = true });
	add_entry("told-", "strong",
		  &(struct entry){ .codec = &comp_codec_strong, .described = true });
	if (!(shape.bound > 0))
		return;
	add_entry("told-", "lossy",
		  &(struct entry){ .codec = &comp_codec_lossy, .described = true, .lossy = true });
#ifdef HAVE_ZFP
	add_entry("told-", "zfp", &(struct entry){ .zfp = true, .lossy = true });
#else
	printf("zfp: not measured, as configure did not find it\n");
#endif
}

static void add_entries(void)
{
	for (size_t i = 0; pack_forms[i]; i++) {
		if (pack_forms[i]->usable())
			add_entry("pack-", pack_forms[i]->name,
				  &(struct entry){ .form = pack_forms[i] });
		else
			printf("pack-%s: not measured, as this CPU lacks it\n",
			       pack_forms[i]->name);
	}
	for (unsigned int id = COMP_CODEC_PACK + 1; id < COMP_CODEC_COUNT; id++)
		add_entry("", comp_codec_by_id(id)->name,
			  &(struct entry){ .codec = comp_codec_by_id(id) });
#ifdef HAVE_BLOSC
	add_entry("blosc-", "lz4", &(struct entry){ .blosc = "lz4" });
	add_entry("blosc-", "zstd", &(struct entry){ .blosc = "zstd" });
#else
	printf("blosc: not measured, as configure did not find it\n");
#endif
	if (shape.type)
		add_described_entries();
}

static int usage(FILE *to)
{
	fprintf(to,
		"usage: codec_bench [-c BYTES] [-m MIB] [-r RUNS] [-o TEXT] [-s] [-C]\n"
		"                   [-d TYPE[,fields=N][,nx=N][,ny=N] [-e SHARE]] FILE...\n"
		"  -c  chunk size, 1 to %d (the default)\n"
		"  -m  repeat each file up to this many MiB, to run from memory and not cache\n"
		"  -r  runs to take the best of (default 5)\n"
		"  -o  only the codecs with this in their name\n"
		"  -s  make each chunk a message of its own, so that pack searches afresh\n"
		"  -C  cold buffers: each chunk is a message, far in memory from the last, and "
		"pack\n"
		"      keeps a hint unless -s is given. Speeds are shares of memcpy's, by CPU\n"
		"      time, in the median run. -m defaults to %d\n"
		"  -d  add the told-* codecs, which know the files as TYPE[...][ny][nx][fields];\n"
		"      TYPE is i8, i16, i32, i64, f16, bf16, f32 or f64\n"
		"  -e  add the lossy ones, with this share of each file's range as the bound\n"
		"Takes up to %d files. Blosc is told the element size, from a name\n"
		"that ends as .f32 or .i64 do. zstd runs at level 1. A chunk that does not\n"
		"shrink counts at its plain length and is decoded by a copy.\n",
		COMP_CHUNK_MAX, COLD_MIB, FILES_MAX);
	return to == stdout ? 0 : 2;
}

static bool parse_number(int option, const char *text, size_t max, size_t *value)
{
	char *end;

	*value = strtoul(text, &end, 10);
	if (!*end && *value >= 1 && *value <= max)
		return true;
	fprintf(stderr, "codec_bench: -%c takes a number from 1 to %zu, not '%s'\n", option, max,
		text);
	return false;
}

static bool parse_description(const char *text, const char *share)
{
	char *end;

	if (text && !shape_parse(text, &shape)) {
		fprintf(stderr, "codec_bench: -d cannot read '%s'\n", text);
		return false;
	}
	if (!share)
		return true;
	shape.bound = strtod(share, &end);
	if (!*end && shape.bound > 0 && shape.bound <= 1 &&
	    (shape.type == COMP_TYPE_F32 || shape.type == COMP_TYPE_F64))
		return true;
	fprintf(stderr, "codec_bench: -e takes a number above 0 and up to 1, with -d f32 or f64\n");
	return false;
}

int main(int argc, char **argv)
{
	const char *description = NULL, *share = NULL;
	size_t files, mib = 0;
	bool ok = true;
	int option;

	while (ok && (option = getopt(argc, argv, "c:m:r:o:d:e:sCh")) != -1) {
		if (option == 'c')
			ok = parse_number(option, optarg, COMP_CHUNK_MAX, &chunk_size);
		else if (option == 'm')
			ok = parse_number(option, optarg, 65536, &mib);
		else if (option == 'r')
			ok = parse_number(option, optarg, RUNS_MAX, &runs);
		else if (option == 'o')
			only = optarg;
		else if (option == 'd')
			description = optarg;
		else if (option == 'e')
			share = optarg;
		else if (option == 's')
			separate = true;
		else if (option == 'C')
			cold = true;
		else
			return usage(option == 'h' ? stdout : stderr);
	}
	files = argc - optind;
	if (!ok || !parse_description(description, share) || !files || files > FILES_MAX)
		return usage(stderr);
	footprint = (cold && !mib ? COLD_MIB : mib) << 20;

	add_entries();
	if (!entry_count) {
		fprintf(stderr, "codec_bench: no codec here has '%s' in its name\n", only);
		return 2;
	}
	state = comp_codec_state_new(1);
	if (!state) {
		perror("codec_bench");
		return 1;
	}
	printf("%-24s %-12s %8s %s\n", "file", "codec", "ratio",
	       cold ? "enc/copy dec/copy cpy GB/s" : "enc GB/s dec GB/s");
	for (size_t i = 0; ok && i < files; i++)
		ok = bench_file(argv[optind + i], i);
	if (ok)
		summarise(files);
	comp_codec_state_free(state);
	return !ok;
}
