/* SPDX-License-Identifier: BSD-2-Clause */
/* A source that changes under an encoder gives a valid chunk, and spoils no other word. */
#include "config.h"

#include "churn.h"
#include "codec/state.h"
#include "fields.h"
#include "support.h"

/* The changes that must fall within calls of an encoder, for each sort of data. */
#define CHANGES 100
/* Long enough for grid to predict, and with a last block that is short and odd. */
#define LEN (8 * (size_t)PACK_BLOCK + 1003)

#ifdef HAVE_SIMDE
extern const struct pack_form pack_form_avx512_simde;
#endif

struct encoder {
	const struct comp_codec *codec;
	const struct pack_form *form; /* of pack, or NULL for the codec's own choice */
	struct comp_shape shape;
};

static uint8_t plain[LEN], coded[2 * LEN], decoded[LEN];

static void check(const struct encoder *enc, const char *data)
{
	struct comp_codec_state *state = comp_codec_state_new(1);
	uint8_t *src = memcpy(fenced(FENCE_PLAIN, LEN), plain, LEN);

	assert_non_null(state);
	for (unsigned int changes = 0; changes < CHANGES;) {
		size_t len;

		churn_start(src, LEN);
		len = enc->form
			      ? pack_encode(enc->form, &state->pack, src, LEN, coded, sizeof(coded))
			      : comp_encode_shaped(enc->codec, state, &enc->shape, src, LEN, coded,
						   sizeof(coded));
		changes += churn_count();
		churn_stop();
		if (!len || enc->codec->decode(state, coded, len, decoded, LEN))
			fail_msg("%s makes no valid chunk of %s", enc->codec->name, data);
		churn_mask(decoded, plain, LEN);
		if (enc->shape.bound ? !within_bound(&enc->shape, plain, decoded, LEN)
				     : memcmp(plain, decoded, LEN) != 0)
			fail_msg("%s spoils other words of %s", enc->codec->name, data);
	}
	comp_codec_state_free(state);
}

static void check_every_kind(const struct encoder *enc)
{
	random_rewind(false);
	for (size_t i = 0; i < data_kind_count; i++) {
		data_fill(&data_kinds[i], plain, LEN);
		check(enc, data_kinds[i].name);
	}
}

static void form_of_pack(void **state)
{
	const struct pack_form *form = *state;

	if (!form->usable())
		skip();
	check_every_kind(&(struct encoder){ .codec = &comp_codec_pack, .form = form });
}

static void codec_with_no_shape(void **state)
{
	check_every_kind(&(struct encoder){ .codec = *state });
}

static void codec_with_a_shape(void **state)
{
	static const enum comp_type types[] = { COMP_TYPE_I16, COMP_TYPE_F32, COMP_TYPE_F64 };
	struct encoder enc = { .codec = *state };

	random_rewind(false);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(types); i++) {
		enc.shape = (struct comp_shape){ .type = types[i / 2], .nx = 50, .ny = i % 2 * 20 };
		if (enc.codec == &comp_codec_lossy && enc.shape.type != COMP_TYPE_I16)
			enc.shape.bound = 1e-3;
		field_fill(&enc.shape, plain, LEN);
		check(&enc, "a field");
	}
}

#define TEST(function, subject) \
	{ \
#function "/" #subject, function, NULL, NULL, (void *)&(subject) \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(form_of_pack, pack_form_scalar),
#ifdef __x86_64__
		TEST(form_of_pack, pack_form_avx2),
		TEST(form_of_pack, pack_form_avx512),
#endif
#ifdef __aarch64__
		TEST(form_of_pack, pack_form_neon),
#endif
#ifdef HAVE_SIMDE
		TEST(form_of_pack, pack_form_avx512_simde),
#endif
		TEST(codec_with_no_shape, comp_codec_lz4),
		TEST(codec_with_no_shape, comp_codec_zstd),
		TEST(codec_with_no_shape, comp_codec_strong),
		TEST(codec_with_no_shape, comp_codec_842),
		TEST(codec_with_a_shape, comp_codec_pack),
		TEST(codec_with_a_shape, comp_codec_strong),
		TEST(codec_with_a_shape, comp_codec_grid),
		TEST(codec_with_a_shape, comp_codec_lossy),
	};

	random_start();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
