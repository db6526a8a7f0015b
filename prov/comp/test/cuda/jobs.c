/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds, runs and checks jobs of the device layer. */
#include "jobs.h"

#include "base/log.h"

/* Stands in for the provider that the device layer logs through. */
struct fi_provider comp_prov = { .name = "ofi_comp" };

static struct comp_codec_state *state_new(void)
{
	struct comp_codec_state *state = comp_codec_state_new(1);

	CHECK(state);
	return state;
}

int host_decode(const struct comp_job *work, void *plain)
{
	struct comp_codec_state *state = state_new();
	int ret = comp_codec_by_id(work->codec)
			  ->decode(state, work->coded, work->coded_len, plain, work->plain_len);

	comp_codec_state_free(state);
	return ret;
}

struct comp_device *device_of(const struct buffer *buffer)
{
	struct comp_device *device;

	OK(comp_device_of(buffer->ptr, &device));
	return device;
}

int job_start(struct comp_device *device, struct comp_job *work, bool encode)
{
	int ret;

	work->slot = comp_slot_get(device, COMP_CHUNK_MAX, 0);
	if (!work->slot)
		return -FI_EAGAIN;
	ret = encode ? comp_device_encode(device, work) : comp_device_decode(device, work);
	if (ret)
		comp_slot_put(work->slot);
	return ret;
}

int job_poll(struct comp_device *device, struct comp_job *work)
{
	int ret = comp_device_poll(device, work);

	if (!ret && work->encodes)
		memcpy(work->coded, work->slot->bytes, work->coded_len);
	if (ret != -FI_EINPROGRESS)
		comp_slot_put(work->slot);
	return ret;
}

int job_wait(struct comp_device *device, struct comp_job *work)
{
	int ret;

	while ((ret = job_poll(device, work)) == -FI_EINPROGRESS)
		;
	return ret;
}

struct comp_job encode_job(enum comp_codec_id codec, const struct buffer *src)
{
	return (struct comp_job){
		.codec = codec,
		.plain = src->ptr,
		.plain_len = src->len,
		.coded = buf_new(src->len),
	};
}

struct comp_job decode_job(enum comp_codec_id codec, const struct buffer *dst, const void *data)
{
	struct comp_job work = encode_job(codec, dst);
	struct comp_codec_state *state = state_new();

	work.coded_len =
		comp_codec_by_id(codec)->encode(state, data, dst->len, work.coded, dst->len);
	comp_codec_state_free(state);
	if (!work.coded_len) {
		work.codec = COMP_CODEC_NONE;
		work.coded_len = dst->len;
		memcpy(work.coded, data, dst->len);
	}
	return work;
}

void check_encoded(const struct comp_job *work, const void *data)
{
	uint8_t *plain = buf_new(work->plain_len);

	CHECK(work->codec == COMP_CODEC_NONE || work->coded_len < work->plain_len);
	OK(host_decode(work, plain));
	OK(memcmp(plain, data, work->plain_len));
}

int job_run(struct comp_job *work, bool encode)
{
	struct comp_device *device;
	int ret = comp_device_of(work->plain, &device);

	if (ret)
		return ret;
	CHECK(device);
	ret = job_start(device, work, encode);
	return ret ? ret : job_wait(device, work);
}

int job_run_kernel(struct comp_job *work, bool encode)
{
	const struct comp_job asked = *work;

	for (;; *work = asked) {
		int ret = job_run(work, encode);

		if (work->by_kernel)
			return ret;
		CHECK(!standin);
	}
}
