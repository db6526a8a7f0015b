/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The codec of the tests' plug-ins, for the CPU and for kernels. It writes each run of equal words
 * as a count and the word, and then the bytes that make no whole word.
 */
#ifndef RUNS_H
#define RUNS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define RUNS_FUNCTION static __device__ inline
#else
#define RUNS_FUNCTION static inline
#endif

#define RUNS_WORD 8

/* What the kernels take: a struct fi_comp_chunk in device addresses. */
struct runs_task {
	uint64_t plain, plain_len, coded, coded_len, result;
};

RUNS_FUNCTION void runs_copy(uint8_t *to, const uint8_t *from, size_t len)
{
	for (size_t i = 0; i < len; i++)
		to[i] = from[i];
}

RUNS_FUNCTION size_t runs_encode(const uint8_t *plain, size_t len, uint8_t *coded, size_t room)
{
	size_t tail = len % RUNS_WORD, used = 0, count = 0;

	for (size_t at = 0; at < len - tail; at += RUNS_WORD) {
		size_t same = 0;

		while (at && same < RUNS_WORD && plain[at + same] == plain[at + same - RUNS_WORD])
			same++;
		if (same == RUNS_WORD && coded[count] < UINT8_MAX) {
			coded[count]++;
			continue;
		}
		if (used + 1 + RUNS_WORD + tail > room)
			return 0;
		count = used;
		coded[count] = 1;
		runs_copy(coded + count + 1, plain + at, RUNS_WORD);
		used += 1 + RUNS_WORD;
	}
	runs_copy(coded + used, plain + len - tail, used ? tail : 0);
	return used ? used + tail : 0;
}

RUNS_FUNCTION int runs_decode(const uint8_t *coded, size_t coded_len, uint8_t *plain, size_t len)
{
	size_t tail = len % RUNS_WORD, used = 0, at = 0;

	for (; used + 1 + RUNS_WORD + tail <= coded_len; used += 1 + RUNS_WORD) {
		if (coded[used] > (len - at) / RUNS_WORD)
			return 1;
		for (size_t i = 0; i < coded[used]; i++, at += RUNS_WORD)
			runs_copy(plain + at, coded + used + 1, RUNS_WORD);
	}
	if (at + tail != len || used + tail != coded_len)
		return 1;
	runs_copy(plain + at, coded + used, tail);
	return 0;
}

#endif /* RUNS_H */
