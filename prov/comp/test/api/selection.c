/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_getinfo() answers: names, settings and hints. */
#include "harness/harness.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Spellings have a %s for this, so that they are tried on whichever provider is under test. */
static const char *core_name(void)
{
	return strstr(job.provider, "verbs") ? "verbs" : "tcp";
}

static char *spell(const char *spelling)
{
	const char *gap = strstr(spelling, "%s");
	char *name;

	if (!gap)
		return strdup(spelling);
	CHECK(asprintf(&name, "%.*s%s%s", (int)(gap - spelling), spelling, core_name(), gap + 2) >
	      0);
	return name;
}

static void set_provider(const char *spelling)
{
	char *name = spelling ? spell(spelling) : NULL;

	OK(name ? setenv("FI_PROVIDER", name, 1) : unsetenv("FI_PROVIDER"));
	free(name);
}

enum {
	COMP_CORE,
	COMP_ALONE,
	CORE_COMP,
	HINT_CORE_COMP,
	HINT_COMP_CORE,
	HINT_BOTH,
	HINT_ECHOED
};

static const struct {
	const char *variable;
	const char *hint;
} spellings[] = {
	[COMP_CORE] = { "comp;%s", NULL },
	[COMP_ALONE] = { "comp", NULL },
	[CORE_COMP] = { "%s;ofi_comp", NULL },
	[HINT_CORE_COMP] = { NULL, "%s;ofi_comp" },
	[HINT_COMP_CORE] = { NULL, "ofi_comp;%s" },
	[HINT_BOTH] = { "%s;ofi_comp", "%s;ofi_comp" },
	/* MPICH hands back the name that it was given. */
	[HINT_ECHOED] = { "comp;%s", "comp;%s;ofi_comp" },
};

static void name_in_hints(struct fi_info *hints)
{
	if (spellings[job.arg].hint)
		hints->fabric_attr->prov_name = spell(spellings[job.arg].hint);
}

static void spelling_selects_comp(void)
{
	struct node *node;

	set_provider(spellings[job.arg].variable);
	node = NODE(.edit_hints = name_in_hints);
	CHECK(!strstr(node->info->fabric_attr->prov_name, "ofi_rxm"));
	CHECK(job.arg == COMP_ALONE || strstr(comp_ops(node)->lower_name(node->ep), core_name()));
	ring_exchange(node, LARGE);
	CHECK_LT(stats_of(node).tx_wire_bytes, LARGE / 2.0);
}

static void unknown_lower_provider_gives_nothing(void)
{
	struct fi_info *info;

	set_provider("comp;absent");
	CHECK_EQ(get_info(NULL, &info), -FI_ENODATA);
}

static bool setting_is_listed(const char *name)
{
	struct fi_param *params;
	bool found = false;
	int count;

	OK(fi_getparams(&params, &count));
	for (int i = 0; i < count; i++)
		found |= !strcmp(params[i].name, name) && *params[i].help_string;
	fi_freeparams(params);
	return found;
}

static void settings_are_listed(void)
{
	CHECK(setting_is_listed("FI_OFI_COMP_CODEC"));
	CHECK(setting_is_listed("FI_OFI_COMP_MIN_SIZE"));
	CHECK(setting_is_listed("FI_OFI_COMP_CHUNK_SIZE"));
	CHECK(setting_is_listed("FI_OFI_COMP_MAX_MEMORY"));
}

enum {
	NO_FILTER,
	CORE_ONLY,
	ALL_BUT_ONE
};

/* Rank 0 has comp loaded, with a bad setting at that. Rank 1 looks for plug-ins elsewhere. */
static void unnamed_changes_nothing(void)
{
	static const char *const filters[] = { NULL, "%s", "^udp" };
	char *mine = (char *)job.shared + job.rank * MIB;
	FILE *list = fmemopen(mine, MIB, "w");
	struct fi_info *info;

	set_provider(filters[job.arg]);
	setting("CODEC", "absent");
	if (job.rank == 1)
		OK(setenv("FI_PROVIDER_PATH", "/nonexistent", 1));
	CHECK_EQ(setting_is_listed("FI_OFI_COMP_CODEC"), job.rank == 0);
	OK(get_info(NULL, &info));
	for (struct fi_info *entry = info; entry; entry = entry->next)
		fprintf(list, "%s %s %d %lx\n", entry->fabric_attr->prov_name,
			entry->domain_attr->name, entry->ep_attr->type, entry->caps);
	fi_freeinfo(info);
	OK(fclose(list));
	barrier();
	CHECK(*mine);
	OK(strcmp((char *)job.shared, (char *)job.shared + MIB));
}

enum {
	UNKNOWN_CODEC,
	CODEC_PREFIX,
	NOT_A_SIZE,
	NEGATIVE_SIZE,
	UNKNOWN_SUFFIX,
	CHUNK_TOO_SMALL,
	CHUNK_TOO_LARGE,
	SIZE_OVERFLOWS,
	NO_MEMORY,
};

static void bad_setting_is_explained(void)
{
	/* The name, the value, and part of the valid values that the message must give. */
	static const char *const bad[][3] = {
		[UNKNOWN_CODEC] = { "CODEC", "gzip", "zstd" },
		[CODEC_PREFIX] = { "CODEC", "pac", "auto" },
		[NOT_A_SIZE] = { "MIN_SIZE", "large", "size" },
		[NEGATIVE_SIZE] = { "MIN_SIZE", "-1", "size" },
		[UNKNOWN_SUFFIX] = { "CHUNK_SIZE", "8192x", "256k" },
		[CHUNK_TOO_SMALL] = { "CHUNK_SIZE", "4095", "4k" },
		[CHUNK_TOO_LARGE] = { "CHUNK_SIZE", "257k", "256k" },
		[SIZE_OVERFLOWS] = { "MAX_MEMORY", "17179869185G", "size" },
		[NO_MEMORY] = { "MAX_MEMORY", "0", "size" },
	};
	int capture = memfd_create("stderr", 0), saved = dup(STDERR_FILENO), ret;
	char message[1024] = "", variable[64];
	struct fi_info *info;

	setting(bad[job.arg][0], bad[job.arg][1]);
	CHECK(capture >= 0 && saved >= 0 && dup2(capture, STDERR_FILENO) >= 0);
	ret = get_info(NULL, &info);
	CHECK(dup2(saved, STDERR_FILENO) >= 0);
	CHECK(ret < 0);
	CHECK(pread(capture, message, sizeof(message) - 1, 0) > 0);
	snprintf(variable, sizeof(variable), "FI_OFI_COMP_%s", bad[job.arg][0]);
	if (!strstr(message, variable) || !strstr(message, bad[job.arg][2]))
		die("the message is: %s", message);
}

static int try_hints(struct fi_info *hints)
{
	struct fi_info *info;
	int ret = get_info(hints, &info);

	fi_freeinfo(hints);
	if (!ret)
		fi_freeinfo(info);
	return ret;
}

#define REFUSED(field, value) \
	(hints = hints_new(ALL_CAPS), hints->field = (value), \
	 CHECK_EQ(try_hints(hints), -FI_ENODATA))

static void unsupported_hints_give_no_data(void)
{
	struct fi_info *hints = hints_new(ALL_CAPS), *best;

	OK(get_info(hints, &best));
	fi_freeinfo(hints);
	REFUSED(ep_attr->type, FI_EP_DGRAM);
	REFUSED(caps, FI_MSG | FI_TRIGGER);
	REFUSED(caps, FI_MSG | FI_COLLECTIVE);
	REFUSED(caps, FI_MSG | FI_MULTICAST);
	REFUSED(caps, FI_MSG | FI_NAMED_RX_CTX);
	REFUSED(caps, FI_RMA | FI_RMA_PMEM);
	REFUSED(ep_attr->tx_ctx_cnt, 2);
	REFUSED(ep_attr->rx_ctx_cnt, 2);
	REFUSED(ep_attr->tx_ctx_cnt, FI_SHARED_CONTEXT);
	REFUSED(ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
	REFUSED(ep_attr->protocol, FI_PROTO_UDP);
	REFUSED(tx_attr->msg_order, FI_ORDER_WAR);
	REFUSED(tx_attr->msg_order, FI_ORDER_SAR);
	REFUSED(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	REFUSED(tx_attr->inject_size, best->tx_attr->inject_size + 1);
	REFUSED(tx_attr->iov_limit, best->tx_attr->iov_limit + 1);
	REFUSED(rx_attr->iov_limit, best->rx_attr->iov_limit + 1);
	REFUSED(tx_attr->rma_iov_limit, best->tx_attr->rma_iov_limit + 1);
	REFUSED(domain_attr->cq_data_size, best->domain_attr->cq_data_size + 1);
	REFUSED(domain_attr->name, strdup("absent"));
	fi_freeinfo(best);
}

/* MPICH derives what it will do from this answer. */
static void answer_to_no_hints(void)
{
	const uint64_t caps = ALL_CAPS | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_FENCE |
			      FI_RMA_EVENT | FI_LOCAL_COMM | FI_REMOTE_COMM;
	struct fi_info *info, *copy;

	OK(get_info(NULL, &info));
	CHECK_EQ(info->ep_attr->type, FI_EP_RDM);
	CHECK_EQ(info->caps & caps, caps);
	for (struct fi_info *entry = info; entry; entry = entry->next) {
		CHECK(strstr(entry->fabric_attr->prov_name, "ofi_comp"));
		CHECK(entry->ep_attr->type != FI_EP_DGRAM);
		CHECK_EQ(entry->mode, 0);
		CHECK_EQ(entry->domain_attr->mr_mode & ~FI_MR_HMEM, 0);
		CHECK_EQ(entry->domain_attr->cq_data_size, 8);
		CHECK(entry->ep_attr->max_msg_size > UINT32_MAX);
		CHECK(entry->tx_attr->msg_order & entry->rx_attr->msg_order & FI_ORDER_SAS);
	}
	copy = fi_dupinfo(info);
	fi_freeinfo(info);
	CHECK(strstr(fi_tostr(copy, FI_TYPE_INFO), "ofi_comp"));
	OK(try_hints(copy));
}

static void answer_follows_the_hints(void)
{
	static const enum fi_threading levels[] = { FI_THREAD_DOMAIN, FI_THREAD_COMPLETION,
						    FI_THREAD_SAFE };

	for (size_t i = 0; i < ARRAY_SIZE(levels); i++) {
		struct fi_info *hints = hints_new(FI_TAGGED), *info;

		hints->domain_attr->threading = levels[i];
		hints->domain_attr->data_progress = i ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO;
		/* The oldest interface version that a supported MPI asks for. */
		OK(fi_getinfo(i ? api_version() : FI_VERSION(1, 5), job.addr, NULL, FI_SOURCE,
			      hints, &info));
		CHECK_EQ(info->domain_attr->threading, levels[i]);
		CHECK_EQ(info->domain_attr->data_progress, hints->domain_attr->data_progress);
		CHECK_EQ(info->caps & (ALL_CAPS | FI_DIRECTED_RECV | FI_HMEM), FI_TAGGED);
		CHECK_EQ(info->caps & (FI_SEND | FI_RECV), FI_SEND | FI_RECV);
		fi_freeinfo(info);
		fi_freeinfo(hints);
	}
}

static void only_the_entry_point_is_exported(void)
{
	struct node *node = NODE();
	const ElfW(Ehdr) * file;
	const ElfW(Shdr) * sections;
	bool entry_point = false;
	Dl_info library;
	FILE *stream;
	long size;

	CHECK(dladdr((void *)comp_ops(node)->get_stats, &library));
	stream = fopen(library.dli_fname, "r");
	CHECK(stream && !fseek(stream, 0, SEEK_END));
	size = ftell(stream);
	file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
	CHECK(file != MAP_FAILED);
	sections = (const void *)((const char *)file + file->e_shoff);
	for (const ElfW(Shdr) *table = sections; table < sections + file->e_shnum; table++) {
		const ElfW(Sym) *symbols = (const void *)((const char *)file + table->sh_offset);

		if (table->sh_type != SHT_DYNSYM)
			continue;
		for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
			const char *name = (const char *)file + sections[table->sh_link].sh_offset +
					   symbols[i].st_name;

			/* Imports, version names, and what the toolchain reserves for itself. */
			if (symbols[i].st_shndx == SHN_UNDEF || symbols[i].st_shndx == SHN_ABS ||
			    !*name || *name == '_')
				continue;
			if (!strcmp(name, "fi_prov_ini"))
				entry_point = true;
			else if (strncmp(name, "fi_comp_", strlen("fi_comp_")) != 0)
				die("%s is exported", name);
		}
	}
	CHECK(entry_point);
	OK(fclose(stream));
}

static const struct test_case cases[] = {
	CASE_ARG(spelling_selects_comp, COMP_CORE),
	CASE_ARG(spelling_selects_comp, COMP_ALONE),
	CASE_ARG(spelling_selects_comp, CORE_COMP),
	CASE_ARG(spelling_selects_comp, HINT_CORE_COMP),
	CASE_ARG(spelling_selects_comp, HINT_COMP_CORE),
	CASE_ARG(spelling_selects_comp, HINT_BOTH),
	CASE_ARG(spelling_selects_comp, HINT_ECHOED),
	CASE(unknown_lower_provider_gives_nothing, .ranks = 1),
	CASE_ARG(unnamed_changes_nothing, NO_FILTER),
	CASE_ARG(unnamed_changes_nothing, CORE_ONLY),
	CASE_ARG(unnamed_changes_nothing, ALL_BUT_ONE),
	CASE(settings_are_listed, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, UNKNOWN_CODEC, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, CODEC_PREFIX, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, NOT_A_SIZE, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, NEGATIVE_SIZE, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, UNKNOWN_SUFFIX, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, CHUNK_TOO_SMALL, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, CHUNK_TOO_LARGE, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, SIZE_OVERFLOWS, .ranks = 1),
	CASE_ARG(bad_setting_is_explained, NO_MEMORY, .ranks = 1),
	CASE(unsupported_hints_give_no_data, .ranks = 1),
	CASE(answer_to_no_hints, .ranks = 1),
	CASE(answer_follows_the_hints, .ranks = 1),
	CASE(only_the_entry_point_is_exported, .ranks = 1),
};

TEST_MAIN(cases)
