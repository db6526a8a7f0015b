/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing a codec in hints and on a live endpoint, and reading the outcome. */
#include "support.h"

static const struct fi_comp_attr *attr_of(const struct fi_info *info)
{
	CHECK(info->nic && info->nic->device_attr && info->nic->bus_attr && info->nic->link_attr);
	return info->nic->prov_attr;
}

static int info_for(uint32_t protocol, struct fi_info **info)
{
	struct fi_info *hints = hints_new(0);
	int ret;

	hints->ep_attr->protocol = protocol;
	ret = get_info(hints, info);
	fi_freeinfo(hints);
	return ret;
}

static void check_outcome(uint32_t protocol, const char *codec)
{
	struct fi_info *info;

	OK(info_for(protocol, &info));
	CHECK_EQ(info->ep_attr->protocol, protocol ? protocol : 1U << 31);
	OK(strcmp(attr_of(info)->codec, codec));
	fi_freeinfo(info);
}

static void hint_beats_the_environment(void)
{
	check_outcome(0, "pack");
	check_outcome(1U << 31, "pack");
	check_outcome(fi_comp_protocol("auto"), "auto");
	check_outcome(fi_comp_protocol("none"), "none");
	check_outcome(fi_comp_protocol("LZ4"), "lz4");
	check_outcome(fi_comp_protocol("842"), "842");
}

/* Programs have these compiled in. */
static void constants_stay(void)
{
	CHECK_EQ(fi_comp_protocol("a"), 0xe40c292d);
	CHECK_EQ(fi_comp_protocol("foobar"), 0xbf9cf969);
	CHECK_EQ(FI_OPT_COMP_ZSTD_LEVEL, -0xc090000 + 3);
}

static void ask_for_lz4(struct fi_info *hints)
{
	hints->ep_attr->protocol = fi_comp_protocol("lz4");
}

static void hint_takes_effect(void)
{
	struct node *node = NODE(.edit_hints = ask_for_lz4);

	ring_exchange(node, LARGE);
	CHECK_EQ(bytes_by(node, "lz4"), 2 * LARGE);
}

static void unknown_codec_is_refused(void)
{
	static const char *const names[] = { "lz5", "lossy", "grid", "missing", "" };
	struct fi_info *info;

	OK(setenv("FI_LOG_LEVEL", "warn", 1));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int ret;

		capture_stderr();
		ret = info_for(fi_comp_protocol(names[i]), &info);
		CHECK(strstr(captured_stderr(), "names no codec; there are auto, none, pack, lz4"));
		CHECK_EQ(ret, -FI_ENODATA);
	}
}

static void no_setting_gives_the_lossy_codec(void)
{
	struct fi_info *info;

	CHECK(info_for(0, &info) < 0);
}

static void settings_are_printed_from_a_copy(void)
{
	struct fi_info *info, *copy;
	const char *text;

	setting("MIN_SIZE", "64k");
	setting("CHUNK_SIZE", "16k");
	setting("ZSTD_LEVEL", "7");
	OK(info_for(fi_comp_protocol("zstd"), &info));
	copy = fi_dupinfo(info);
	fi_freeinfo(info);
	CHECK_EQ(attr_of(copy)->size, sizeof(struct fi_comp_attr));
	CHECK_EQ(attr_of(copy)->min_size, 64 * KIB);
	text = fi_tostr(copy, FI_TYPE_INFO);
	CHECK(strstr(text, "fi_fabric_attr:") && strstr(text, "    nic:\n"));
	CHECK(strstr(text, "codec: zstd\n") && strstr(text, "codecs: [ auto, none, pack, lz4"));
	CHECK(strstr(text, "min_size: 65536\n") && strstr(text, "chunk_size: 16384\n"));
	CHECK(strstr(text, "zstd_level: 7\n"));
	fi_freeinfo(copy);
}

static int set_codec(struct node *node, const char *name)
{
	return fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_COMP_CODEC, name,
			 strlen(name) + 1);
}

static int set_number(struct node *node, int option, size_t value)
{
	return fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, option, &value, sizeof(value));
}

static size_t number_of(struct node *node, int option)
{
	size_t value = SIZE_MAX, len = sizeof(value);

	OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, option, &value, &len));
	return value;
}

static void check_codec(struct node *node, const char *codec)
{
	char name[FI_COMP_NAME_MAX];
	size_t len = strlen(codec);

	CHECK_EQ(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_COMP_CODEC, name, &len),
		 -FI_ETOOSMALL);
	OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_COMP_CODEC, name, &len));
	OK(strcmp(name, codec));
}

static void codec_changes_in_mid_message(void)
{
	struct node *node = NODE(), *sibling = NODE(.parent = node);
	uint64_t *packed = (uint64_t *)job.shared;

	if (job.rank == 0) {
		uint8_t *buf = start_send(node, 1, UNBUFFERED, DATA_TAG, 1);

		PROGRESS_UNTIL(bytes_by(node, "pack"));
		*packed = bytes_by(node, "pack");
		CHECK_LT(*packed, UNBUFFERED);
		OK(set_codec(node, "Zstd"));
		check_codec(node, "zstd");
		notify(1);
		AWAIT(buf);
	} else {
		await_notice(0);
		finish_recv(start_recv(node, UNBUFFERED, DATA_TAG), UNBUFFERED, 1);
	}
	CHECK_EQ(bytes_by(node, "pack"), *packed);
	CHECK_EQ(bytes_by(node, "zstd"), UNBUFFERED - *packed);
	check_codec(sibling, "pack");
	OK(set_codec(node, "auto"));
	check_codec(node, "auto");
}

static uint64_t wire_bytes_for(struct node *node, void *buf, size_t len)
{
	struct fi_comp_stats before = stats_of(node), after;

	move(node, BY_SEND, buf, buf, len);
	after = stats_of(node);
	return job.rank ? after.rx_wire_bytes - before.rx_wire_bytes
			: after.tx_wire_bytes - before.tx_wire_bytes;
}

static void parameters_change(void)
{
	const size_t len = 128 * KIB;
	uint8_t *words = data_new(len, NOISE);
	uint64_t quick, thorough;
	struct node *node;

	/* Short repeats, which only the higher levels find. */
	for (size_t at = 8 * KIB; at < len; at += 4)
		memcpy(words + at, words + (size_t)4 * (words[at] + 256 * (words[at + 1] % 8)), 4);
	setting("THREADS", job.arg ? "1" : "0");
	node = NODE();
	quick = wire_bytes_for(node, words, len);
	OK(set_number(node, FI_OPT_COMP_ZSTD_LEVEL, 19));
	thorough = wire_bytes_for(node, words, len);
	CHECK_LT(thorough, 0.9 * quick);
	OK(set_number(node, FI_OPT_COMP_CHUNK_SIZE, 4 * KIB));
	CHECK_LT(1.2 * thorough, wire_bytes_for(node, words, len));
	OK(set_number(node, FI_OPT_COMP_CHUNK_SIZE, 0));
	OK(set_number(node, FI_OPT_COMP_MIN_SIZE, len));
	CHECK_LT(len, wire_bytes_for(node, words, len));
	CHECK_EQ(number_of(node, FI_OPT_COMP_MIN_SIZE), len);
	CHECK_EQ(number_of(node, FI_OPT_COMP_CHUNK_SIZE), 0);
}

static void bad_options_change_nothing(void)
{
	struct node *node = NODE();
	int small = 5;

	CHECK_EQ(set_codec(node, "lz5"), -FI_ENODATA);
	CHECK_EQ(set_codec(node, "lossy"), -FI_ENODATA);
	CHECK_EQ(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_COMP_CODEC, "lz4", 3),
		 -FI_EINVAL);
	CHECK_EQ(set_number(node, FI_OPT_COMP_ZSTD_LEVEL, 0), -FI_EINVAL);
	CHECK_EQ(set_number(node, FI_OPT_COMP_ZSTD_LEVEL, 20), -FI_EINVAL);
	CHECK_EQ(set_number(node, FI_OPT_COMP_CHUNK_SIZE, 4 * KIB - 1), -FI_EINVAL);
	CHECK_EQ(set_number(node, FI_OPT_COMP_CHUNK_SIZE, 256 * KIB + 1), -FI_EINVAL);
	CHECK_EQ(set_number(node, FI_OPT_COMP_CODEC + 100, 1), -FI_ENOPROTOOPT);
	CHECK_EQ(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_COMP_ZSTD_LEVEL, &small,
			   sizeof(small)),
		 -FI_EINVAL);
	check_codec(node, "pack");
	CHECK_EQ(number_of(node, FI_OPT_COMP_ZSTD_LEVEL), 1);
	CHECK_EQ(number_of(node, FI_OPT_COMP_CHUNK_SIZE), 0);
}

/* As a program built against the first release's header would ask, and one against a later. */
static void statistics_fit_any_struct(void)
{
	const size_t first = offsetof(struct fi_comp_stats, tx_shm_bytes);
	struct node *node = NODE();
	struct fi_comp_stats *stats = (struct fi_comp_stats *)buf_new(2 * sizeof(*stats));

	ring_exchange(node, MEDIUM);
	for (size_t size = first; size <= 2 * sizeof(*stats); size += sizeof(*stats)) {
		stats->size = size;
		OK(comp_ops(node)->get_stats(node->ep, stats));
		CHECK_EQ(stats->size, size == first ? first : sizeof(*stats));
		CHECK_EQ(stats->rx_plain_bytes, MEDIUM);
		CHECK(untouched((char *)stats + stats->size, 2 * sizeof(*stats) - stats->size));
	}
	stats->size = 0;
	CHECK_EQ(comp_ops(node)->get_stats(node->ep, stats), -FI_EINVAL);
	CHECK_EQ(comp_ops(node)->size, sizeof(struct fi_comp_ops));
}

static const struct test_case cases[] = {
	CASE(hint_beats_the_environment, .ranks = 1),
	CASE(constants_stay, .ranks = 1),
	CASE(hint_takes_effect),
	CASE(hint_takes_effect, .connected = true),
	CASE(unknown_codec_is_refused, .ranks = 1),
	CASE(no_setting_gives_the_lossy_codec, .ranks = 1, .codec = "lossy"),
	CASE(settings_are_printed_from_a_copy, .ranks = 1),
	CASE(codec_changes_in_mid_message),
	CASE_ARG(parameters_change, false, .codec = "zstd"),
	CASE_ARG(parameters_change, true, .codec = "zstd"),
	CASE(bad_options_change_nothing, .ranks = 1),
	CASE(statistics_fit_any_struct),
};

TEST_MAIN(cases)
