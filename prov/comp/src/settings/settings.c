/* SPDX-License-Identifier: BSD-2-Clause */
/* Declares each setting once, and parses it as people type it. */
#include "settings/settings.h"

#include <ctype.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "base/trim.h"
#include "codec/catalog.h"
#include "settings/units.h"
#include "stats/file.h"

#define PREFIX "FI_OFI_COMP_"
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

struct number_setting {
	const char *name;
	size_t offset;
	bool (*parse)(const char *text, double *value);
	const char *fallback;
	size_t least, most;
	const char *valid;
	const char *help;
};

#define FIELD(name) #name, offsetof(struct comp_settings, name)

static const struct number_setting numbers[] = {
	{ FIELD(min_size), comp_parse_size, "4k", 0, 1024 * GIB,
	  "a size up to 1T, such as 64k or 1M",
	  "Messages of this size or less are never compressed, nor are those up to 4k" },
	{ FIELD(chunk_size), comp_parse_size, "auto", 4 * KIB, COMP_CHUNK_MAX,
	  "auto, or a size from 4k to 256k", "Plain bytes that are compressed and sent at a time" },
	{ FIELD(link_speed), comp_parse_speed, "auto", COMP_SPEED_LEAST, COMP_SPEED_MOST,
	  "auto, or " COMP_SPEED_HELP, "Speed of the link, if it is not to be measured" },
	{ FIELD(max_memory), comp_parse_size, "32M", 4 * MIB, 1024 * GIB, "a size from 4M to 1T",
	  "Host memory that each endpoint may use for buffers" },
	{ FIELD(gpu_memory), comp_parse_size, "256M", 4 * MIB, 1024 * GIB, "a size from 4M to 1T",
	  "Memory that each GPU may use for staging" },
	{ FIELD(gpu_decode), comp_parse_switch, "0", 0, 1, "0 or 1",
	  "Decode lz4 and 842 into device memory by a kernel, even where the CPU is faster" },
	{ FIELD(zstd_level), comp_parse_count, "1", 1, 19, "a whole number from 1 to 19",
	  "Compression level of zstd" },
	{ FIELD(threads), comp_parse_count, "0", 0, 64, "a whole number from 0 to 64",
	  "Threads that encode and decode for each endpoint, where a rank has cores to spare" },
	{ FIELD(checksum), comp_parse_switch, "0", 0, 1, "0 or 1",
	  "Send checksums, so that the receiver reports damaged data as FI_ECRC" },
	{ FIELD(shm), comp_parse_switch, "1", 0, 1, "0 or 1",
	  "Reach peers on the same node through shared memory, uncompressed" },
	{ FIELD(gpu_ipc), comp_parse_switch, "1", 0, 1, "0 or 1",
	  "Copy from GPU to GPU by CUDA IPC between peers on the same node" },
	{ FIELD(gdrcopy), comp_parse_switch, "1", 0, 1, "0 or 1",
	  "Copy small GPU buffers with gdrcopy, if it is installed" },
	{ FIELD(native_rma), comp_parse_switch, "1", 0, 1, "0 or 1",
	  "Over verbs, pin regions and reach them by RDMA, with no call at the target" },
};

#define NUMBER_COUNT (sizeof(numbers) / sizeof(numbers[0]))

void comp_settings_define(void)
{
	char codecs[COMP_CHOICES_TEXT_MAX];

	comp_codec_list_choices(codecs);
	fi_param_define(&comp_prov, "codec", FI_PARAM_STRING,
			"One of %s, or a plug-in's name (default: auto)", codecs);
	fi_param_define(
		&comp_prov, "plugins", FI_PARAM_STRING,
		"Codec plug-ins to load: shared objects, with colons between (default: none)");
	fi_param_define(&comp_prov, "stats", FI_PARAM_STRING,
			"Folder in which each process keeps its statistics (default: none)");
	fi_param_define(
		&comp_prov, "capture", FI_PARAM_STRING,
		"Folder in which each process keeps a sample of its messages (default: none)");
	for (size_t i = 0; i < NUMBER_COUNT; i++)
		fi_param_define(&comp_prov, numbers[i].name, FI_PARAM_STRING,
				"%s: %s (default: %s)", numbers[i].help, numbers[i].valid,
				numbers[i].fallback);
}

/* An empty setting counts as unset, as job scripts often leave one. */
static const char *text_of(const char *name, const char *fallback)
{
	char *text = NULL;

	fi_param_get_str(&comp_prov, name, &text);
	return text && *comp_skip_blanks(text) ? text : fallback;
}

static const char *folder_of(const char *name)
{
	const char *text = text_of(name, "");

	return text[strspn(text, COMP_PADDING)] ? text : NULL;
}

const char *comp_settings_stats_folder(void)
{
	return folder_of("stats");
}

const char *comp_settings_capture_folder(void)
{
	return folder_of("capture");
}

/* To stderr, since libfabric's log is off by default and fi_getinfo() can only say "no data". */
static int refuse(const char *name, const char *text, const char *valid)
{
	char upper[32] = "";

	for (size_t i = 0; name[i] && i < sizeof(upper) - 1; i++)
		upper[i] = (char)toupper((unsigned char)name[i]);
	fprintf(stderr, "ofi_comp: FI_OFI_COMP_%s='%s' is not valid; use %s\n", upper, text, valid);
	return -FI_EINVAL;
}

static int read_codec(const struct comp_codec **codec)
{
	const char *text = text_of("codec", "auto");
	char codecs[COMP_CHOICES_TEXT_MAX];

	*codec = NULL;
	if (comp_is_word(text, "auto"))
		return 0;
	for (unsigned int i = 0; (*codec = comp_codec_choice(i)); i++) {
		if (comp_is_word(text, (*codec)->name))
			return 0;
	}
	comp_codec_list_choices(codecs);
	return refuse("codec", text, codecs);
}

static int read_number(const struct number_setting *setting, struct comp_settings *settings)
{
	const char *text = text_of(setting->name, setting->fallback);
	bool automatic = comp_is_word(setting->fallback, "auto") && comp_is_word(text, "auto");
	double value = 0;

	if (!automatic && (!setting->parse(text, &value) || value < (double)setting->least ||
			   value > (double)setting->most))
		return refuse(setting->name, text, setting->valid);
	*(size_t *)((char *)settings + setting->offset) = (size_t)value;
	return 0;
}

static bool is_named(const char *text, const char *name)
{
	for (; *name; name++, text++) {
		if (*text != toupper((unsigned char)*name))
			return false;
	}
	return *text == '=';
}

static bool is_setting(const char *variable)
{
	const char *name;

	if (strncmp(variable, PREFIX, strlen(PREFIX)) != 0)
		return false;
	name = variable + strlen(PREFIX);
	for (size_t i = 0; i < NUMBER_COUNT; i++) {
		if (is_named(name, numbers[i].name))
			return true;
	}
	return is_named(name, "codec") || is_named(name, "plugins") || is_named(name, "stats") ||
	       is_named(name, "capture");
}

/* Not an error, since the variable may be a setting of a later release. */
static void warn_of_misspellings(void)
{
	for (char **variable = environ; variable && *variable; variable++) {
		if ((!strncasecmp(*variable, PREFIX, strlen(PREFIX)) ||
		     !strncasecmp(*variable, "FI_COMP_", strlen("FI_COMP_"))) &&
		    !is_setting(*variable))
			fprintf(stderr,
				"ofi_comp: ignoring %.*s; the settings begin with " PREFIX
				", and 'man 7 fi_comp' lists them\n",
				(int)strcspn(*variable, "="), *variable);
	}
}

int comp_settings_read(struct comp_settings *settings)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int ret;

	pthread_once(&once, warn_of_misspellings);
	ret = comp_plugin_load_all(text_of("plugins", ""));
	if (!ret)
		ret = read_codec(&settings->codec);
	for (size_t i = 0; i < NUMBER_COUNT && !ret; i++)
		ret = read_number(&numbers[i], settings);
	if (ret)
		comp_stats_file_note_failure(comp_settings_stats_folder(),
					     "a setting of FI_OFI_COMP_* is not valid there");
	return ret;
}

int comp_settings_change(const struct comp_settings *settings, size_t *number, size_t value)
{
	const struct number_setting *setting = numbers;

	while ((const char *)settings + setting->offset != (const char *)number)
		setting++;
	if ((value < setting->least || value > setting->most) &&
	    (value || !comp_is_word(setting->fallback, "auto"))) {
		COMP_WARN("%zu is not a valid %s; use %s", value, setting->name, setting->valid);
		return -FI_EINVAL;
	}
	*number = value;
	return 0;
}
