/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * 842_test [LIBRARY]
 *
 * The 842 codec against streams written from the format, or against a library built from Linux's
 * lib/842, as the "842" suite does.
 */
#include <dlfcn.h>
#include <errno.h>
#include <error.h>
#include <string.h>

#include "codec/842/842.h"
#include "streams_842.h"
#include "support.h"

#define ROOM (2 * COMP_CHUNK_MAX)

static struct stream_842 stream;
static _Alignas(8) uint8_t plain[COMP_CHUNK_MAX], coded[ROOM], decoded[COMP_CHUNK_MAX];

static int (*linux_compress)(const uint8_t *, unsigned int, uint8_t *, unsigned int *, void *);
static int (*linux_decompress)(const uint8_t *, unsigned int, uint8_t *, unsigned int *);

static int our_verdict(const uint8_t *src, size_t len, const uint8_t *want, size_t plain_len)
{
	uint8_t *dst = memset(fenced(FENCE_DECODED, plain_len), 0xa5, plain_len);
	int ret = comp_842_decode_chunk(NULL, memcpy(fenced(FENCE_CODED, len), src, len), len, dst,
					plain_len);

	assert_true(ret || !memcmp(dst, want, plain_len));
	return ret;
}

static void check_decodes(const uint8_t *src, size_t len, const uint8_t *want, size_t plain_len)
{
	unsigned int got = sizeof(decoded);

	assert_int_equal(our_verdict(src, len, want, plain_len), 0);
	if (!linux_decompress)
		return;
	assert_int_equal(linux_decompress(src, len, decoded, &got), 0);
	assert_int_equal(got, plain_len);
	assert_true(!memcmp(decoded, want, plain_len));
}

static size_t round_trip(size_t len)
{
	struct comp_codec_state *state = comp_codec_state_new(1);
	size_t coded_len = comp_842_encode_chunk(state, plain, len, coded, ROOM);

	comp_codec_state_free(state);
	check_decodes(coded, coded_len, plain, len);
	return coded_len;
}

static void crc_has_its_check_value(void **unused)
{
	uint8_t padded[300] = { 0 };

	/* Leading zeros change nothing, and carry the digits across every seam of the fast form. */
	for (size_t zeros = 0; zeros + 10 < sizeof(padded); zeros++) {
		padded[zeros] = 0;
		memcpy(padded + zeros + 1, "123456789", 10);
		assert_int_equal(comp_842_crc(padded, zeros + 10), 0x89a1897f);
	}
}

/* The long streams wrap the short ring 39 times and the long one 9 times. */
static void every_opcode_decodes(void **unused)
{
	random_rewind(false);
	for (unsigned int opcode = 0; opcode <= ANY_OPCODE; opcode++) {
		for (size_t i = 0; i < 24; i++) {
			stream_842_random(&stream, opcode,
					  i < 8 ? STREAM_842_PLAIN_MAX - i : random_length(5000),
					  random_next());
			check_decodes(stream.coded, stream.len, stream.plain, stream.plain_len);
		}
	}
}

static void each_fault_is_refused(void **unused)
{
	for (unsigned int i = 0; stream_842_faulty(&stream, i, false); i++) {
		const char *name;

		check_decodes(stream.coded, stream.len, stream.plain, stream.plain_len);
		name = stream_842_faulty(&stream, i, true);
		if (our_verdict(stream.coded, stream.len, stream.plain, stream.plain_len) !=
		    -EINVAL)
			fail_msg("%s was accepted (%u)", name, i);
	}
}

static size_t operand_bits(unsigned int opcode)
{
	if (opcode < OP_WORD_REF)
		return half_bits(opcode / HALF_KINDS) + half_bits(opcode % HALF_KINDS);
	return opcode == OP_WORD_REF ? OP_REF_BITS : opcode == OP_REPEAT ? OP_REPEAT_BITS : 0;
}

/* A bit for each opcode in coded, up to the tail or the end. */
static uint32_t opcodes_used(void)
{
	uint32_t used = 0;

	for (size_t bit = 0; !(used >> OP_TAIL);) {
		unsigned int opcode = (coded[bit / 8] << 8 | coded[bit / 8 + 1]) >> (11 - bit % 8);

		used |= 1U << opcode % 32;
		bit += OP_BITS + operand_bits(opcode % 32);
	}
	return used;
}

static void encoder_uses_every_opcode(void **unused)
{
	uint32_t used = 0;

	random_rewind(true);
	for (size_t len = STREAM_842_PLAIN_MAX - 8; len < STREAM_842_PLAIN_MAX; len++) {
		stream_842_random(&stream, ANY_OPCODE, len, random_next());
		memcpy(plain, stream.plain, len);
		assert_in_range(round_trip(len), 1, stream.len);
		used |= opcodes_used();
	}
	assert_int_equal(used, ~(1U << 26 | 1U << 31));
}

/* Noise that repeats shrinks if its period fits the long ring, however often that has wrapped. */
static void encoder_reaches_to_the_rings_end(void **unused)
{
	const size_t len = 64 * (size_t)RING_LONG;

	random_rewind(true);
	for (size_t period = RING_LONG - 8; period <= RING_LONG + 8; period += 4) {
		for (size_t at = 0; at < len; at++)
			plain[at] = at < period ? random_next() : plain[at - period];
		assert_int_equal(round_trip(len) < len / 2, period <= RING_LONG);
	}
}

static void ours_and_linuxs_streams_cross(void **unused)
{
	static _Alignas(16) char work[1 << 18];
	size_t ours = 0, theirs = 0;

	random_rewind(false);
	for (size_t i = 0; i < 300; i++) {
		size_t len = i < 80 ? i + 1 : random_length(COMP_CHUNK_MAX);
		unsigned int coded_len = ROOM;

		data_fill_mixed(plain, len);
		if (i % 4 == 0 && len <= STREAM_842_PLAIN_MAX) {
			stream_842_random(&stream, ANY_OPCODE, len, random_next());
			memcpy(plain, stream.plain, len);
		}
		ours += round_trip(len);
		assert_int_equal(linux_compress(plain, len, coded, &coded_len, work), 0);
		check_decodes(coded, coded_len, plain, len);
		theirs += coded_len;
	}
	print_message("our streams take %zu bytes, Linux's %zu\n", ours, theirs);
	assert_in_range(ours, 1, theirs + theirs / 20);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest alone[] = {
		cmocka_unit_test(crc_has_its_check_value),
		cmocka_unit_test(every_opcode_decodes),
		cmocka_unit_test(each_fault_is_refused),
		cmocka_unit_test(encoder_uses_every_opcode),
		cmocka_unit_test(encoder_reaches_to_the_rings_end),
	};
	const struct CMUnitTest with_linux[] = {
		cmocka_unit_test(every_opcode_decodes),
		cmocka_unit_test(encoder_uses_every_opcode),
		cmocka_unit_test(encoder_reaches_to_the_rings_end),
		cmocka_unit_test(ours_and_linuxs_streams_cross),
	};
	void *library;

	random_start();
	if (argc < 2)
		return cmocka_run_group_tests(alone, NULL, NULL) != 0;
	library = dlopen(argv[1], RTLD_NOW);
	if (!library || !(*(void **)&linux_compress = dlsym(library, "sw842_compress")) ||
	    !(*(void **)&linux_decompress = dlsym(library, "sw842_decompress")))
		error(1, 0, "%s", dlerror());
	return cmocka_run_group_tests(with_linux, NULL, NULL) != 0;
}
