/* SPDX-License-Identifier: BSD-2-Clause */
/* Transfers through plug-ins: good ones, missing ones and faulty ones. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "../api/extensions/support.h"
#include "maker.h"

#define ONE(function) CASE(function, .codec = "one")
#define ONE_ARG(function, value) \
	{ \
		.name = #function "/" #value, .run = (function), .arg = (value), .codec = "one" \
	}

static void use_codec(struct node *node, const char *codec)
{
	OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_COMP_CODEC, codec, strlen(codec) + 1));
}

static void every_route(void)
{
	uint8_t *buf = job.rank ? buf_new(LARGE) : data_new(LARGE, 1);
	struct node *node;
	struct fi_comp_stats stats;

	plugin_add(plugin_calls("one"));
	node = NODE(.caps = ALL_CAPS);
	move(node, job.arg, buf, buf, LARGE);
	VERIFY(buf, LARGE, 1);
	CHECK_EQ(bytes_by(node, "one"), LARGE);
	stats = stats_of(node);
	CHECK_LT(stats.tx_wire_bytes + stats.rx_wire_bytes, LARGE / 4.0);
	barrier();
	move_data(node, LARGE, NOISE);
	CHECK_EQ(bytes_by(node, "none"), LARGE);
}

static void flip(void *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)bytes)[i] ^= 0xff;
}

/* With these, the wrong plug-in would decode a chunk without complaint, and wrongly. */
static size_t encode_flipped(const struct fi_comp_chunk *chunk)
{
	struct fi_comp_chunk flipped = *chunk;

	flipped.plain = memcpy(buf_new(chunk->plain_len), chunk->plain, chunk->plain_len);
	flip(flipped.plain, flipped.plain_len);
	return plugin_encode(&flipped);
}

static int decode_flipped(const struct fi_comp_chunk *chunk)
{
	int ret = plugin_decode(chunk);

	flip(chunk->plain, chunk->plain_len);
	return ret;
}

static void order_of_loading_differs(void)
{
	struct fi_comp_plugin *calls[] = { plugin_calls("one"), plugin_calls("two") };
	struct node *node;

	calls[1]->encode = encode_flipped;
	calls[1]->decode = decode_flipped;
	plugin_add(calls[job.rank]);
	plugin_add(calls[job.other]);
	node = NODE();
	ring_exchange(node, LARGE);
	use_codec(node, "two");
	ring_exchange(node, MEDIUM);
	CHECK_EQ(bytes_by(node, "one"), 2 * LARGE);
	CHECK_EQ(bytes_by(node, "two"), 2 * MEDIUM);
}

static void ask_for_one(struct fi_info *hints)
{
	hints->ep_attr->protocol = fi_comp_protocol("one");
}

static void chosen_in_hints(void)
{
	struct node *node;

	plugin_add(plugin_calls("one"));
	node = NODE(.edit_hints = ask_for_one);
	CHECK(strstr(fi_tostr(node->info, FI_TYPE_INFO), "codec: one\n"));
	ring_exchange(node, LARGE);
	CHECK_EQ(bytes_by(node, "one"), 2 * LARGE);
}

static void auto_leaves_it_alone(void)
{
	struct node *node;

	plugin_add(plugin_calls("one"));
	setting("LINK_SPEED", "100M");
	node = NODE();
	move_data(node, LARGE, 1);
	CHECK_LT(bytes_by(node, "none"), LARGE / 2.0);
	CHECK_EQ(bytes_by(node, "one"), 0);
}

/* What rank 1 has in place of rank 0's plug-in, and whether the message has to wait there. */
enum {
	NOTHING,
	OTHER_FORMAT,
	OTHER_NAME,
	WITH_THREADS,
	UNEXPECTED,
};

static struct node *mismatched_node(void)
{
	struct fi_comp_plugin *calls =
		plugin_calls(job.rank && job.arg == OTHER_NAME ? "two" : "one");

	calls->format += job.rank && job.arg == OTHER_FORMAT;
	if (!job.rank || job.arg == OTHER_FORMAT || job.arg == OTHER_NAME)
		plugin_add(calls);
	setting("CODEC", job.rank ? "pack" : "one");
	setting("THREADS", job.arg == WITH_THREADS ? "1" : "0");
	return NODE(.caps = ALL_CAPS);
}

static void check_explained(const char *said)
{
	const char *want =
		job.arg == OTHER_FORMAT
			? "format 1 of the codec plug-in 'one', and this process has format 2"
			: "plug-in 'one'; name it in FI_OFI_COMP_PLUGINS";
	const char *found = strstr(said, want);

	CHECK(found && !strstr(found + 1, want));
}

/* The receive fails, and the peers go on talking. */
static void receiver_lacks_it(void)
{
	static const size_t lengths[] = { MEDIUM, LARGE };
	struct node *node = mismatched_node();

	if (job.rank == 1)
		capture_stderr();
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint8_t *buf = job.rank ? NULL : start_send(node, 1, lengths[i], DATA_TAG, 1);

		if (job.arg == UNEXPECTED)
			flush_to_receiver(node);
		if (job.rank == 0) {
			AWAIT(buf);
			continue;
		}
		buf = start_recv(node, lengths[i], DATA_TAG);
		AWAIT_ERR(buf, FI_EOPNOTSUPP);
		CHECK(untouched(buf, lengths[i]));
	}
	if (job.rank == 1) {
		check_explained(captured_stderr());
		CHECK_LT(MEDIUM, bytes_by(node, "missing"));
	}
	use_codec(node, "pack");
	ring_exchange(node, LARGE);
}

/* Rank 0 writes to rank 1, which then reads from rank 0. Each initiator learns of the failure. */
static void rma_without_it(void)
{
	struct node *node = mismatched_node();
	uint8_t *region = region_new(node, LARGE, REMOTE_ACCESS, DATA_KEY);
	uint8_t *buf = job.rank ? buf_new(LARGE) : data_new(LARGE, 1);

	if (job.rank == 0)
		fill(region, LARGE, 2, 0);
	barrier();
	(job.rank ? post_read : post_write)(node, buf, LARGE, 0, DATA_KEY, 0);
	AWAIT_ERR(buf, FI_EOPNOTSUPP);
	barrier();
	CHECK(!job.rank || (untouched(buf, LARGE) && untouched(region, LARGE)));
}

enum {
	GIVES_UP,
	ONE_TOO_LONG,
	NEGATIVE,
};

static size_t encode_badly(const struct fi_comp_chunk *chunk)
{
	const size_t claims[] = { 0, chunk->coded_len + 1, SIZE_MAX };

	memset(chunk->coded, 0xee, chunk->coded_len);
	return claims[job.arg];
}

static void bad_encoder_sends_raw(void)
{
	struct fi_comp_plugin *calls = plugin_calls("one");
	struct node *node;

	calls->encode = encode_badly;
	plugin_add(calls);
	node = NODE();
	move_data(node, MEDIUM, 1);
	move_data(node, LARGE, 2);
	CHECK_EQ(bytes_by(node, "none"), MEDIUM + LARGE);
}

/* It uses all of its room, for data that is known to be zeros. */
static size_t encode_to_the_brim(const struct fi_comp_chunk *chunk)
{
	memset(chunk->coded, 0xee, chunk->coded_len);
	return chunk->coded_len;
}

static int decode_zeros(const struct fi_comp_chunk *chunk)
{
	memset(chunk->plain, 0, chunk->plain_len);
	return ((uint8_t *)chunk->coded)[chunk->coded_len - 1] != 0xee;
}

static void all_of_the_room(void)
{
	uint8_t *zeros = memset(buf_new(LARGE), 0, LARGE), *got = buf_new(LARGE);
	struct fi_comp_plugin *calls = plugin_calls("one");
	struct node *node;

	calls->encode = encode_to_the_brim;
	calls->decode = decode_zeros;
	plugin_add(calls);
	setting("CHECKSUM", job.arg ? "1" : "0");
	node = NODE();
	move(node, BY_SEND, zeros, got, LARGE);
	CHECK(!job.rank || !memcmp(got, zeros, LARGE));
	CHECK_EQ(bytes_by(node, "one"), LARGE);
}

/* A positive number, or an errno that means something to comp, is a failure like any other. */
static int decode_badly(const struct fi_comp_chunk *chunk)
{
	return (int)job.arg;
}

static void expect_failure(struct node *node, int error)
{
	if (job.rank == 0)
		AWAIT(start_send(node, 1, LARGE, DATA_TAG, 1));
	else
		AWAIT_ERR(start_recv(node, LARGE, DATA_TAG), error);
	use_codec(node, "pack");
	ring_exchange(node, LARGE);
}

static void bad_decoder_fails_the_receive(void)
{
	struct fi_comp_plugin *calls = plugin_calls("one");

	calls->decode = decode_badly;
	plugin_add(calls);
	expect_failure(NODE(), FI_EIO);
}

static void checksum_catches_a_lossy_one(void)
{
	struct fi_comp_plugin *calls = plugin_calls("one");

	calls->decode = decode_flipped;
	plugin_add(calls);
	setting("CHECKSUM", "1");
	expect_failure(NODE(), FI_ECRC);
}

static pthread_t main_thread;
static atomic_int calls_on_threads;

static size_t encode_counted(const struct fi_comp_chunk *chunk)
{
	calls_on_threads += !pthread_equal(pthread_self(), main_thread);
	return plugin_encode(chunk);
}

static int decode_counted(const struct fi_comp_chunk *chunk)
{
	calls_on_threads += !pthread_equal(pthread_self(), main_thread);
	return plugin_decode(chunk);
}

static void on_codec_threads(void)
{
	struct fi_comp_plugin *calls = plugin_calls("one");
	struct node *node;
	cpu_set_t cpus;

	OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	if (CPU_COUNT(&cpus) == 1)
		skip_case("comp starts no threads on one CPU");
	main_thread = pthread_self();
	calls->encode = encode_counted;
	calls->decode = decode_counted;
	plugin_add(calls);
	setting("THREADS", "2");
	node = NODE();
	move_data(node, 4 * LARGE, 1);
	CHECK_EQ(bytes_by(node, "one"), 4 * LARGE);
	CHECK_LT(0, calls_on_threads);
}

static const uint8_t *described;
static size_t next_offset;

static size_t encode_described(const struct fi_comp_chunk *chunk)
{
	const struct fi_comp_description *description = chunk->description;

	CHECK(description && description->size == sizeof(*description));
	CHECK(description->type == FI_COMP_INT64 && description->fields == 2);
	CHECK(description->nx == 64 && description->ny == 8 && !description->error_bound);
	CHECK_EQ(chunk->offset, next_offset);
	CHECK(!memcmp(chunk->plain, described + chunk->offset, chunk->plain_len));
	next_offset += chunk->plain_len;
	return plugin_encode(chunk);
}

static void named_in_a_description(void)
{
	const size_t skip = 4 * KIB, len = MIB - skip;
	struct fi_comp_plugin *calls = plugin_calls("one");
	uint8_t *source = data_new(MIB, 1), *got = buf_new(len);
	struct node *node;

	calls->encode = encode_described;
	plugin_add(calls);
	described = source;
	next_offset = skip;
	OK(fi_comp_describe(source, MIB,
			    DESCRIPTION(.type = FI_COMP_INT64, .fields = 2, .nx = 64, .ny = 8,
					.codec = "one")));
	node = NODE();
	move(node, BY_SEND, source + skip, got, len);
	CHECK(!job.rank || !memcmp(got, source + skip, len));
	CHECK_EQ(bytes_by(node, "one"), len);
	OK(fi_comp_withdraw(source));
}

static size_t encode_never(const struct fi_comp_chunk *chunk)
{
	die("a plug-in was given a range with a bound");
}

/* Only comp's own codec, which is known to hold the bound, may lose anything. */
static void a_bound_never_reaches_it(void)
{
	const size_t len = sizeof(double) * FIELD_NX * 200;
	void *field = field_new(FI_COMP_F64, len), *got = buf_new(len);
	struct fi_comp_plugin *calls = plugin_calls("one");
	struct node *node;

	calls->encode = encode_never;
	plugin_add(calls);
	CHECK_EQ(fi_comp_describe(field, len,
				  DESCRIPTION(.type = FI_COMP_F64, .error_bound = FIELD_BOUND,
					      .codec = "one")),
		 -FI_EINVAL);
	OK(fi_comp_describe(field, len,
			    DESCRIPTION(.type = FI_COMP_F64, .error_bound = FIELD_BOUND)));
	node = NODE();
	move(node, BY_SEND, field, got, len);
	CHECK(!job.rank || field_verify(got, field, FI_COMP_F64, len));
	CHECK_EQ(bytes_by(node, "lossy"), len);
	OK(fi_comp_withdraw(field));
}

/* Rank 0 makes the frame, in shared memory. A process without the plug-in refuses it. */
static void in_a_frame(void)
{
	struct node *node = mismatched_node();
	struct fi_comp_ops *ops = comp_ops(node);
	size_t len = SHARED_SIZE, plain_len;

	if (job.rank == 1) {
		oob_recv(0, &len, sizeof(len));
		CHECK_EQ(ops->frame_check(job.shared, len, &plain_len), -FI_EOPNOTSUPP);
		return;
	}
	OK(ops->frame_encode(node->ep, data_new(LARGE, 1), LARGE, "one", job.shared, &len));
	OK(ops->frame_check(job.shared, len, &plain_len));
	CHECK_LT(len, plain_len / 4.0);
	oob_send(1, &len, sizeof(len));
}

/* Both ranks have it, and each sends the frame that it made. */
static void frame_is_sent(void)
{
	uint8_t *frame = buf_new(2 * LARGE), *got;
	size_t len = 2 * LARGE;
	struct node *node;

	plugin_add(plugin_calls("one"));
	node = NODE();
	OK(comp_ops(node)->frame_encode(node->ep, data_new(LARGE, 1), LARGE, "one", frame, &len));
	got = start_recv(node, LARGE, DATA_TAG);
	post_send(node, frame, len, DATA_TAG, FI_COMP_FRAME);
	finish_recv(got, LARGE, 1);
	AWAIT(frame);
	CHECK_EQ(bytes_by(node, "one"), 2 * LARGE);
}

static const struct test_case cases[] = {
	ONE_ARG(every_route, BY_SEND),
	ONE_ARG(every_route, BY_WRITE),
	ONE_ARG(every_route, BY_READ),
	ONE(order_of_loading_differs),
	CASE(chosen_in_hints),
	CASE(auto_leaves_it_alone, .codec = "auto"),
	CASE_ARG(receiver_lacks_it, NOTHING),
	CASE_ARG(receiver_lacks_it, OTHER_FORMAT),
	CASE_ARG(receiver_lacks_it, OTHER_NAME),
	CASE_ARG(receiver_lacks_it, WITH_THREADS),
	CASE_ARG(receiver_lacks_it, UNEXPECTED),
	CASE(rma_without_it),
	ONE_ARG(bad_encoder_sends_raw, GIVES_UP),
	ONE_ARG(bad_encoder_sends_raw, ONE_TOO_LONG),
	ONE_ARG(bad_encoder_sends_raw, NEGATIVE),
	ONE_ARG(all_of_the_room, false),
	ONE_ARG(all_of_the_room, true),
	ONE_ARG(bad_decoder_fails_the_receive, 1),
	ONE_ARG(bad_decoder_fails_the_receive, -FI_EAGAIN),
	ONE(checksum_catches_a_lossy_one),
	ONE(on_codec_threads),
	CASE(named_in_a_description),
	ONE(a_bound_never_reaches_it),
	CASE_ARG(in_a_frame, NOTHING),
	CASE_ARG(in_a_frame, OTHER_FORMAT),
	CASE(frame_is_sent),
};

TEST_MAIN(cases)
