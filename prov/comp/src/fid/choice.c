/* SPDX-License-Identifier: BSD-2-Clause */
/* The codec in an fi_info: asked for by ep_attr->protocol, and reported by nic->prov_attr. */
#include "fid/choice.h"

#include <rdma/fi_ext_comp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/container.h"
#include "base/log.h"
#include "codec/catalog.h"
#include "fid/unsupported.h"

struct comp_nic {
	struct fid_nic fid;
	struct fid_nic *lower; /* a copy of our own, whose attributes we show */
	/* These stand in for any that it lacks, since MPICH does not check. */
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	struct fi_comp_attr attr;
	char codecs[COMP_CHOICES_TEXT_MAX];
	struct comp_settings settings;
};

int comp_choice_apply(uint32_t protocol, struct comp_settings *settings)
{
	const struct comp_codec *codec = NULL;
	char choices[COMP_CHOICES_TEXT_MAX];

	if (!protocol || protocol == COMP_PROTOCOL)
		return 0;
	for (unsigned int i = 0; protocol != fi_comp_protocol(codec ? codec->name : "auto"); i++) {
		codec = comp_codec_choice(i);
		if (codec)
			continue;
		comp_codec_list_choices(choices);
		COMP_WARN("protocol %#x names no codec; there are %s", protocol, choices);
		return -FI_ENODATA;
	}
	settings->codec = codec;
	return 0;
}

static struct comp_nic *nic_of(const struct fid *fid)
{
	return container_of(fid, struct comp_nic, fid.fid);
}

static int nic_close(struct fid *fid)
{
	struct comp_nic *nic = nic_of(fid);

	if (nic->lower)
		fi_close(&nic->lower->fid);
	free(nic);
	return 0;
}

static int nic_control(struct fid *fid, int command, void *arg)
{
	struct fid_nic **copy = arg;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*copy = comp_choice_nic(nic_of(fid)->lower, &nic_of(fid)->settings);
	return *copy ? 0 : -FI_ENOMEM;
}

/* libfabric passes the start of its text, and expects ours to be appended. */
static int nic_tostr(const struct fid *fid, char *text, size_t size)
{
	const struct comp_nic *nic = nic_of(fid);
	const struct fid *lower = nic->lower ? &nic->lower->fid : NULL;
	bool by_lower = lower && FI_CHECK_OP(lower->ops, struct fi_ops, tostr);
	char chunk_size[24] = "auto";
	size_t used;

	if (by_lower)
		lower->ops->tostr(lower, text, size);
	if (nic->attr.chunk_size)
		snprintf(chunk_size, sizeof(chunk_size), "%zu", nic->attr.chunk_size);
	used = strnlen(text, size);
	snprintf(text + used, size - used,
		 "%s        fi_comp_attr:\n"
		 "            codec: %s\n"
		 "            codecs: [ %s ]\n"
		 "            min_size: %zu\n"
		 "            chunk_size: %s\n"
		 "            zstd_level: %zu\n",
		 by_lower ? "" : "    nic:\n", nic->attr.codec, nic->attr.codecs,
		 nic->attr.min_size, chunk_size, nic->attr.zstd_level);
	return 0;
}

static struct fi_ops nic_ops = {
	.size = sizeof(struct fi_ops),
	.close = nic_close,
	.bind = COMP_NOSYS,
	.control = nic_control,
	.ops_open = COMP_NOSYS,
	.tostr = nic_tostr,
};

struct fid_nic *comp_choice_nic(struct fid_nic *lower, const struct comp_settings *settings)
{
	static const struct fid_nic none;
	struct comp_nic *nic = calloc(1, sizeof(*nic));
	const struct fid_nic *shown;

	if (!nic || (lower && fi_control(&lower->fid, FI_DUP, &nic->lower))) {
		free(nic);
		return NULL;
	}
	shown = lower ? nic->lower : &none;
	nic->fid = (struct fid_nic){
		.fid = { FI_CLASS_NIC, NULL, &nic_ops },
		.device_attr = shown->device_attr ? shown->device_attr : &nic->device,
		.bus_attr = shown->bus_attr ? shown->bus_attr : &nic->bus,
		.link_attr = shown->link_attr ? shown->link_attr : &nic->link,
		.prov_attr = &nic->attr,
	};
	nic->settings = *settings;
	comp_codec_list_choices(nic->codecs);
	nic->attr = (struct fi_comp_attr){ .size = sizeof(nic->attr),
					   .codec = comp_settings_codec_name(settings),
					   .codecs = nic->codecs,
					   .min_size = settings->min_size,
					   .chunk_size = settings->chunk_size,
					   .zstd_level = settings->zstd_level };
	return &nic->fid;
}
