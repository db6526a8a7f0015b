/* SPDX-License-Identifier: BSD-2-Clause */
/* pack in its simplest form: deltas of 32-bit values, at one bit width for each group of 32. */
#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "codec/state.h"

#define GROUP_BYTES 128

static size_t pack_encode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
			  size_t cap)
{
	const uint8_t *in = src;
	uint8_t *out = dst;
	uint32_t prev = 0, v[32];
	size_t pos = 0;

	for (; len >= GROUP_BYTES; len -= GROUP_BYTES, in += GROUP_BYTES) {
		unsigned int width, held = 0;
		uint64_t bits = 0;
		uint32_t all = 1;

		memcpy(v, in, sizeof(v));
		for (int i = 0; i < 32; i++) {
			uint32_t delta = v[i] - prev;

			prev = v[i];
			v[i] = delta << 1 ^ -(delta >> 31);
			all |= v[i];
		}
		width = 32 - __builtin_clz(all);
		if (cap - pos < 1 + 4 * width)
			return 0;
		out[pos++] = width;
		for (int i = 0; i < 32; i++) {
			bits |= (uint64_t)v[i] << held;
			held += width;
			if (held >= 32) {
				memcpy(out + pos, &bits, 4);
				pos += 4;
				bits >>= 32;
				held -= 32;
			}
		}
	}
	if (cap - pos < len)
		return 0;
	memcpy(out + pos, in, len);
	return pos + len;
}

static int pack_decode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
		       size_t plain_len)
{
	const uint8_t *in = src;
	uint8_t *out = dst;
	uint32_t prev = 0, word;
	size_t pos = 0;

	for (; plain_len >= GROUP_BYTES; plain_len -= GROUP_BYTES) {
		unsigned int width, held = 0;
		uint64_t bits = 0;

		if (pos == len || in[pos] > 32 || len - pos < 1 + 4U * in[pos])
			return -EINVAL;
		width = in[pos++];
		for (int i = 0; i < 32; i++, out += 4) {
			if (held < width) {
				memcpy(&word, in + pos, 4);
				pos += 4;
				bits |= (uint64_t)word << held;
				held += 32;
			}
			word = bits & ((1ULL << width) - 1);
			bits >>= width;
			held -= width;
			prev += word >> 1 ^ -(word & 1);
			memcpy(out, &prev, 4);
		}
	}
	if (len - pos != plain_len)
		return -EINVAL;
	memcpy(out, in + pos, plain_len);
	return 0;
}

const struct comp_codec comp_codec_pack = { "pack", COMP_CODEC_PACK, pack_encode, pack_decode };

size_t comp_pack_estimate(const void *src, size_t len)
{
	uint8_t coded[2048];
	size_t sample = len < sizeof(coded) ? len : sizeof(coded);
	size_t ret = pack_encode(NULL, src, sample, coded, sample);

	return ret ? ret * len / sample : len;
}

const char *comp_pack_isa(void)
{
	return "scalar";
}
