/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Linked with the source of a plug-in, this has it code odd layouts and lengths, and then decode
 * damaged chunks. Every buffer is as long as it claims, for a sanitizer or valgrind to guard.
 */
#include <err.h>
#include <rdma/fi_comp.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 300

static uint32_t below(uint32_t limit)
{
	return (uint32_t)random() % limit;
}

static void *copy_of(const void *bytes, size_t len)
{
	void *copy = malloc(len ? len : 1);

	if (!copy)
		err(1, "malloc");
	return memcpy(copy, bytes, len);
}

/* Returns whether the plug-in took it. */
static int decode(const struct fi_comp_plugin *plugin, struct fi_comp_chunk chunk, int damaged)
{
	const void *original = chunk.plain;
	int taken;

	chunk.coded = copy_of(chunk.coded, chunk.coded_len);
	chunk.plain = memset(copy_of(original, chunk.plain_len), 0xee, chunk.plain_len);
	for (int i = 0; i < damaged; i++)
		((uint8_t *)chunk.coded)[below(i % 2 ? 16 : chunk.coded_len) % chunk.coded_len] ^=
			1 << below(8);
	taken = !plugin->decode(&chunk);
	if (!damaged && taken && memcmp(chunk.plain, original, chunk.plain_len) != 0)
		errx(1, "%zu bytes came back changed", chunk.plain_len);
	free(chunk.plain);
	free(chunk.coded);
	return taken;
}

/* Returns whether the data shrank. Bit patterns are of every kind: NaNs, subnormals and all. */
static int round_trip(const struct fi_comp_plugin *plugin)
{
	static uint8_t data[40000];
	struct fi_comp_description description = { .size = sizeof(description),
						   .type = FI_COMP_INT8 + below(FI_COMP_F64),
						   .fields = below(4),
						   .nx = below(2) * below(300) };
	struct fi_comp_chunk chunk = { .size = sizeof(chunk),
				       .plain_len = 1 + below(sizeof(data)),
				       .description = below(4) ? &description : NULL };
	uint32_t fill = below(2) * 0xff, rarity = 1 + below(200);
	int shrank;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = below(rarity) ? fill : below(256);
	chunk.plain = copy_of(data, chunk.plain_len);
	chunk.coded_len = chunk.plain_len - 1;
	chunk.coded = copy_of(data, chunk.coded_len);
	chunk.coded_len = plugin->encode(&chunk);
	chunk.description = NULL;
	shrank = chunk.coded_len > 0;
	if (shrank && !decode(plugin, chunk, 0))
		errx(1, "a good chunk was refused");
	for (int damage = 1; shrank && damage < 6; damage++)
		decode(plugin, chunk, damage);
	chunk.coded_len /= 2;
	if (shrank && decode(plugin, chunk, 0))
		errx(1, "half a chunk was taken");
	free(chunk.plain);
	free(chunk.coded);
	return shrank;
}

int main(void)
{
	int shrunk = 0;

	for (int i = 0; i < ROUNDS; i++)
		shrunk += round_trip(fi_comp_plugin_v1());
	if (shrunk < ROUNDS / 4)
		errx(1, "only %d of %d chunks shrank", shrunk, ROUNDS);
	return 0;
}
