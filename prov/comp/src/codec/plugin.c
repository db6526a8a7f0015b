/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads codec plug-ins, and labels their chunks. */
#include "codec/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/trim.h"
#include "codec/catalog.h"
#include "codec/state.h"

_Static_assert(COMP_PLUGINS_MAX == 5, "a message and the man pages give this number");

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define LABEL_SIZE sizeof(struct comp_plugin_label)

/* An entry is complete before it is counted, and never changes, so reading takes no lock. */
static struct comp_plugin plugins[COMP_PLUGINS_MAX];
static atomic_uint plugin_count;

static bool is_name(const char *name)
{
	size_t len = strnlen(name, FI_COMP_NAME_MAX);

	return len && len < FI_COMP_NAME_MAX && strspn(name, NAME_CHARACTERS) == len;
}

/* To stderr, once: the job is about to fail, and libfabric's log is off by default. */
static void explain_missing(const void *coded)
{
	static atomic_flag explained = ATOMIC_FLAG_INIT;
	const struct comp_plugin *namesake = NULL;
	struct comp_plugin_label label;

	if (atomic_flag_test_and_set(&explained))
		return;
	memcpy(&label, coded, sizeof(label));
	for (unsigned int i = 0; i < plugin_count; i++) {
		if (!memcmp(label.name, plugins[i].label.name, sizeof(label.name)))
			namesake = &plugins[i];
	}
	if (namesake)
		fprintf(stderr,
			"ofi_comp: data needs format %u of the codec plug-in '%s', and this "
			"process has format %u; use one release of it on every rank\n",
			label.format, label.name, namesake->label.format);
	else
		fprintf(stderr,
			"ofi_comp: data needs the codec plug-in '%s'; name it in "
			"FI_OFI_COMP_PLUGINS on every rank\n",
			is_name(label.name) ? label.name : "?");
}

static const struct comp_plugin *owner_of(const void *coded)
{
	for (unsigned int i = 0; i < plugin_count; i++) {
		if (!memcmp(coded, &plugins[i].label, LABEL_SIZE))
			return &plugins[i];
	}
	return NULL;
}

static int decode(struct comp_codec_state *state, const void *src, size_t len, void *dst,
		  size_t plain_len)
{
	struct fi_comp_chunk chunk = { .size = sizeof(chunk),
				       .plain = dst,
				       .plain_len = plain_len };
	const struct comp_plugin *plugin;

	if (len <= LABEL_SIZE)
		return -EINVAL;
	plugin = owner_of(src);
	if (!plugin)
		return -EOPNOTSUPP;
	chunk.coded = (char *)src + LABEL_SIZE;
	chunk.coded_len = len - LABEL_SIZE;
	return plugin->calls.decode(&chunk) ? -EINVAL : 0;
}

static const struct comp_codec missing = { .name = "missing",
					   .id = COMP_CODEC_PLUGIN,
					   .decode = decode };

const struct comp_plugin *comp_plugin_of(unsigned int id)
{
	unsigned int index = id - COMP_CODEC_PLUGIN - 1;

	return index < plugin_count ? &plugins[index] : NULL;
}

const struct comp_codec *comp_plugin_codec(unsigned int id)
{
	const struct comp_plugin *plugin = comp_plugin_of(id);

	if (id == COMP_CODEC_PLUGIN)
		return &missing;
	return plugin ? &plugin->codec : NULL;
}

const struct comp_codec *comp_plugin_for_chunk(const void *coded, size_t len)
{
	const struct comp_plugin *plugin;

	if (len <= LABEL_SIZE)
		return NULL;
	plugin = owner_of(coded);
	if (plugin)
		return &plugin->codec;
	explain_missing(coded);
	return &missing;
}

void comp_plugin_describe(struct fi_comp_chunk *chunk, const struct comp_shape *shape,
			  struct fi_comp_description *room)
{
	if (!shape || !shape->type)
		return;
	*room = (struct fi_comp_description){ .size = sizeof(*room),
					      .type = (enum fi_comp_type)shape->type,
					      .fields = shape->fields,
					      .nx = shape->nx,
					      .ny = shape->ny };
	chunk->description = room;
	chunk->offset = shape->offset;
}

size_t comp_plugin_encode(const struct comp_codec *codec, struct comp_codec_state *state,
			  const struct comp_shape *shape, const void *src, size_t len, void *dst,
			  size_t cap)
{
	const struct comp_plugin *plugin = comp_plugin_of(codec->id);
	struct fi_comp_chunk chunk = { .size = sizeof(chunk),
				       .plain = (void *)codec_snapshot(state, src, len),
				       .plain_len = len };
	struct fi_comp_description description;
	size_t coded_len;

	if (!plugin || !chunk.plain || cap <= LABEL_SIZE)
		return 0;
	chunk.coded = (char *)dst + LABEL_SIZE;
	chunk.coded_len = cap - LABEL_SIZE;
	comp_plugin_describe(&chunk, shape, &description);
	coded_len = plugin->calls.encode(&chunk);
	if (!coded_len || coded_len > chunk.coded_len)
		return 0;
	memcpy(dst, &plugin->label, LABEL_SIZE);
	return LABEL_SIZE + coded_len;
}

static const char *add(void *library)
{
	__typeof__(fi_comp_plugin_v1) *entry = dlsym(library, "fi_comp_plugin_v1");
	const struct fi_comp_plugin *calls = entry ? entry() : NULL;
	struct comp_plugin *plugin = &plugins[plugin_count];

	if (!entry)
		return "it does not define fi_comp_plugin_v1";
	if (!calls)
		return "it declined to start";
	if (calls->size < offsetof(struct fi_comp_plugin, device_encode) || !calls->encode ||
	    !calls->decode)
		return "it lacks a size, an encoder or a decoder";
	if (!calls->name || !is_name(calls->name))
		return "its name is not 1 to 15 small letters, digits, _ and -";
	if (comp_codec_name_is_taken(calls->name))
		return "another codec has its name";
	if (plugin_count == COMP_PLUGINS_MAX)
		return "a process can have only 5 plug-ins";
	memcpy(&plugin->calls, calls, MIN(calls->size, sizeof(*calls)));
	memcpy(plugin->label.name, calls->name, strlen(calls->name));
	plugin->label.format = calls->format;
	plugin->codec = missing;
	plugin->codec.name = plugin->label.name;
	plugin->codec.id += 1 + plugin_count;
	plugin->library = library;
	plugin_count++;
	return NULL;
}

static bool is_loaded(const void *library)
{
	for (unsigned int i = 0; i < plugin_count; i++) {
		if (plugins[i].library == library)
			return true;
	}
	return false;
}

/* Returns NULL, or why not. */
static const char *load(const char *path)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const char *why;

	if (!library)
		return dlerror();
	pthread_mutex_lock(&lock);
	why = is_loaded(library) ? NULL : add(library);
	pthread_mutex_unlock(&lock);
	if (why)
		dlclose(library);
	return why;
}

/* The loader would only say that there is no such file. */
static const char *hint_for(const char *path)
{
	bool exists = !access(path, F_OK);

	if (exists && !strchr(path, '/'))
		return "; start the name of a file in the working directory with ./";
	if (!exists && strpbrk(path, ",; "))
		return "; put a colon between two plug-ins";
	if (!exists && strpbrk(path, "~$"))
		return "; no shell has expanded it";
	return "";
}

int comp_plugin_load_all(const char *list)
{
	char *copy = strdup(list), *rest = copy;
	const char *why = NULL;

	if (!copy)
		return -ENOMEM;
	while (rest && !why) {
		const char *path = comp_trim_path(strsep(&rest, ":"));

		why = *path ? load(path) : NULL;
		if (why)
			fprintf(stderr, "ofi_comp: cannot load '%s' of FI_OFI_COMP_PLUGINS: %s%s\n",
				path, why, hint_for(path));
	}
	free(copy);
	return why ? -EINVAL : 0;
}
