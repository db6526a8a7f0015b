/* SPDX-License-Identifier: BSD-2-Clause */
/* The FI_OFI_COMP_* settings. */
#ifndef COMP_SETTINGS_H
#define COMP_SETTINGS_H

#include <stddef.h>

#include "codec/codec.h"

struct comp_settings {
	const struct comp_codec *codec; /* NULL for auto */
	size_t min_size;
	size_t chunk_size; /* 0 for auto */
	size_t link_speed; /* bits a second; 0 for auto */
	size_t max_memory;
	size_t gpu_memory;
	size_t gpu_decode; /* 0 or 1 */
	size_t zstd_level;
	size_t threads;
	size_t checksum;   /* 0 or 1 */
	size_t shm;	   /* 0 or 1 */
	size_t gpu_ipc;	   /* 0 or 1 */
	size_t gdrcopy;	   /* 0 or 1 */
	size_t native_rma; /* 0 or 1 */
};

void comp_settings_define(void);

/* Returns -FI_EINVAL after telling the user which setting is wrong. */
int comp_settings_read(struct comp_settings *settings);

/* Sets one of settings' numbers, or logs why not and returns -FI_EINVAL. */
int comp_settings_change(const struct comp_settings *settings, size_t *number, size_t value);

static inline const char *comp_settings_codec_name(const struct comp_settings *settings)
{
	return settings->codec ? settings->codec->name : "auto";
}

/* The paths as they were typed, or NULL. */
const char *comp_settings_stats_folder(void);
const char *comp_settings_capture_folder(void);

#endif /* COMP_SETTINGS_H */
