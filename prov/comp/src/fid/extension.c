/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_ext_comp.h adds to an endpoint: its options, and the calls of fi_open_ops(). */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/log.h"
#include "codec/catalog.h"
#include "fid/ep.h"
#include "fid/progress.h"
#include "pipeline/frame.h"

_Static_assert(COMP_NUMBER_COUNT <= FI_COMP_MAX_CODECS, "the statistics have no room");

/* NULL if the option is not one of these. */
static size_t *number_of(struct comp_settings *settings, int option)
{
	switch (option) {
	case FI_OPT_COMP_MIN_SIZE:
		return &settings->min_size;
	case FI_OPT_COMP_CHUNK_SIZE:
		return &settings->chunk_size;
	case FI_OPT_COMP_ZSTD_LEVEL:
		return &settings->zstd_level;
	default:
		return NULL;
	}
}

int comp_ep_get_extension(struct comp_ep *ep, int option, void *value, size_t *len)
{
	const void *source = number_of(&ep->base.proto.settings, option);
	size_t room = *len;

	if (!source && option != FI_OPT_COMP_CODEC)
		return -FI_ENOPROTOOPT;
	comp_lock(ep->domain);
	if (!source)
		source = comp_settings_codec_name(&ep->base.proto.settings);
	*len = option == FI_OPT_COMP_CODEC ? strlen(source) + 1 : sizeof(size_t);
	if (*len <= room)
		memcpy(value, source, *len);
	comp_unlock(ep->domain);
	return *len <= room ? 0 : -FI_ETOOSMALL;
}

/* "auto" gives NULL. */
static int find_codec(const char *name, const struct comp_codec **codec)
{
	const struct comp_codec *found = comp_codec_choose(name);
	char choices[COMP_CHOICES_TEXT_MAX];

	if (found || !strcasecmp(name, "auto")) {
		*codec = found;
		return 0;
	}
	comp_codec_list_choices(choices);
	COMP_WARN("there is no codec '%s'; there are %s", name, choices);
	return -FI_ENODATA;
}

static int set_option(struct comp_settings *settings, int option, const void *value, size_t len)
{
	size_t *number = number_of(settings, option), wanted;

	if (option == FI_OPT_COMP_CODEC)
		return value && memchr(value, 0, len) ? find_codec(value, &settings->codec)
						      : -FI_EINVAL;
	if (!number)
		return -FI_ENOPROTOOPT;
	if (!value || len != sizeof(wanted))
		return -FI_EINVAL;
	memcpy(&wanted, value, len);
	return comp_settings_change(settings, number, wanted);
}

/* Each chunk is planned from the settings, so a change takes hold with the next one. */
int comp_ep_set_extension(struct comp_ep *ep, int option, const void *value, size_t len)
{
	int ret;

	comp_lock(ep->domain);
	ret = set_option(&ep->base.proto.settings, option, value, len);
	comp_unlock(ep->domain);
	return ret;
}

static int get_stats(struct fid_ep *fid, struct fi_comp_stats *stats)
{
	struct comp_ep *ep = comp_ep_of(fid);
	size_t size = MIN(stats->size, sizeof(*stats));

	if (size < sizeof(stats->size))
		return -FI_EINVAL;
	comp_lock(ep->domain);
	memcpy(stats, &ep->base.proto.counters.totals, size);
	comp_unlock(ep->domain);
	stats->size = size;
	return 0;
}

static const char *codec_name(unsigned int number)
{
	const struct comp_codec *codec = comp_codec_by_number(number);

	return codec ? codec->name : NULL;
}

static const char *lower_name(struct fid_ep *fid)
{
	return comp_ep_of(fid)->domain->core.lower.name;
}

/* It takes long, and so works outside the lock. */
static int frame_encode(struct fid_ep *fid, const void *buf, size_t len, const char *name,
			void *frame, size_t *frame_len)
{
	struct comp_ep *ep = comp_ep_of(fid);
	const struct comp_codec *codec = NULL;
	struct comp_buffer source;
	int level, ret = name ? find_codec(name, &codec) : 0;

	if (!ret)
		ret = comp_buffer_init(&source, &(struct iovec){ (void *)buf, len }, 1,
				       ep->base.proto.caps & FI_HMEM &&
					       !ep->base.proto.hmem.cuda_forbidden);
	if (ret)
		return ret;
	comp_lock(ep->domain);
	level = (int)ep->base.proto.settings.zstd_level;
	comp_unlock(ep->domain);
	return comp_frame_encode(&source, codec, level, frame, frame_len);
}

static struct fi_comp_ops extension_ops = {
	.size = sizeof(struct fi_comp_ops),
	.get_stats = get_stats,
	.codec_name = codec_name,
	.lower_name = lower_name,
	.frame_encode = frame_encode,
	.frame_check = comp_frame_check,
};

int comp_ep_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	bool gpu = name && !strcmp(name, FI_COMP_GPU_OPS);

	if (!gpu && (!name || strcmp(name, FI_COMP_OPS) != 0))
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	*ops = gpu ? (void *)&comp_gpu_ops : &extension_ops;
	return 0;
}
