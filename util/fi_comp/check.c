/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_comp check: whether comp works on this host, and what to do if it does not. */
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "gpu.h"
#include "tool.h"
#include "trial.h"

#define DO_NOT_USE "Do not use comp on this host, and report this output"

static void tell(json_t *result, const char *label, const char *key, const char *text)
{
	json_object_set_new(result, key, json_text(text));
	if (!as_json)
		printf("%-16s%s\n", label, printable(text));
}

/* Frees problem. Always returns false. */
static bool fail(json_t *result, char *problem, const char *advice)
{
	json_array_append_new(
		member(result, "failures"),
		json_pack("{so ss}", "problem", json_text(problem), "advice", advice));
	if (!as_json)
		printf("%-16s%s\n%-16s%s\n", "FAILED", printable(problem), "  what to do", advice);
	free(problem);
	return false;
}

static bool check_files(json_t *result, const char *folder)
{
	char version[16], *problem;

	tell(result, "provider folder", "provider_folder", folder);
	problem = load_provider(folder);
	if (problem)
		return fail(result, problem, ADVICE_TO_LOAD);
	snprintf(version, sizeof(version), "%u.%u", FI_MAJOR(libfabric.version()),
		 FI_MINOR(libfabric.version()));
	tell(result, "libfabric", "libfabric", version);
	return true;
}

static bool fail_call(json_t *result, const char *subject, const char *step, int error)
{
	return fail(result, format_text("%s: %s: %s", subject, step, libfabric.strerror(-error)),
		    advice_for(error));
}

/* With the user's own settings. */
static bool check_endpoint(json_t *result)
{
	char sent[] = "a small message", received[sizeof(sent)] = "";
	struct loop loop;
	int ret = loop_open(&loop, 0);

	if (!ret) {
		tell(result, "lower provider", "lower_provider", loop.ops->lower_name(loop.sender));
		tell(result, "interface", "interface", loop.info->domain_attr->name);
		ret = loop_transfer(&loop, sent, received, sizeof(sent));
	}
	loop_close(&loop);
	if (ret)
		return fail_call(result, getenv("FI_PROVIDER"), loop.step, ret);
	return !memcmp(sent, received, sizeof(sent)) ||
	       fail(result, format_text("a small message arrived changed"), DO_NOT_USE);
}

static void tell_pass(json_t *result, const char *subject, const struct trial *trial,
		      const char *remark)
{
	json_array_append_new(member(result, "transfers"),
			      json_pack("{ss ss sI sI}", "codec", trial->codec->name, "memory",
					trial->on_gpu ? "gpu" : "host", "plain_bytes",
					(json_int_t)TRIAL_LEN, "wire_bytes",
					(json_int_t)trial->wire_len));
	if (!as_json)
		printf("%-15s ok, %s as %s%s\n", subject, bytes_text(TRIAL_LEN),
		       bytes_text((double)trial->wire_len), remark);
}

static void check_codec(json_t *result, const struct comp_codec *codec, bool on_gpu)
{
	char *subject = format_text("%s%s", codec->name, on_gpu ? " on GPU" : "");
	struct trial trial = { .codec = codec, .on_gpu = on_gpu };
	const char *plugin_advice = NULL;

	if (comp_plugin_of(codec->id))
		plugin_advice = "Take this plug-in out of FI_OFI_COMP_PLUGINS, and tell its author";
	switch (run_trial(&trial)) {
	case TRIAL_PASSED:
		tell_pass(result, subject, &trial,
			  codec->id == COMP_CODEC_LOSSY ? ", within its bound" : "");
		break;
	case TRIAL_CALL_FAILED:
		if (plugin_advice && trial.error == -FI_EIO)
			fail(result, format_text("%s: it cannot decode what it encoded", subject),
			     plugin_advice);
		else
			fail_call(result, subject, trial.step, trial.error);
		break;
	case TRIAL_NO_GPU_MEMORY:
		fail(result, format_text("%s: no room on the GPU", subject),
		     "See with nvidia-smi what has filled it");
		break;
	case TRIAL_DATA_CHANGED:
		fail(result, format_text("%s: the data arrived changed", subject),
		     plugin_advice ? plugin_advice : DO_NOT_USE);
		break;
	case TRIAL_CODEC_UNUSED:
		/* A plug-in may well suit only its own kind of data. */
		if (plugin_advice)
			tell_pass(result, subject, &trial,
				  ", all raw; test it on its own data with 'fi_comp bench'");
		else
			fail(result, format_text("%s: the codec shrank none of the data", subject),
			     ADVICE_TO_LOG);
		break;
	}
	free(subject);
}

static void check_codecs(json_t *result, bool on_gpu)
{
	const struct comp_codec *codec;

	for (unsigned int i = 0; (codec = comp_codec_choice(i)); i++)
		check_codec(result, codec, on_gpu);
	if (!can_describe())
		return;
	check_codec(result, comp_codec_by_id(COMP_CODEC_GRID), on_gpu);
	check_codec(result, comp_codec_by_id(COMP_CODEC_LOSSY), on_gpu);
}

/* Having no GPU, or no support for one, is no failure: host memory works without. */
static void check_gpu(json_t *result)
{
	char detail[256] = "", *text;
	enum gpu_state state = gpu_open(detail, sizeof(detail));
	const char *states[] = { [GPU_NO_DRIVER] = "no CUDA driver",
				 [GPU_NO_DEVICE] = "no device",
				 [GPU_BROKEN] = "the driver does not start",
				 [GPU_READY] = detail };

	text = format_text("%s; comp was built %s", states[state],
			   WITH_CUDA ? "with CUDA"
				     : "without CUDA (configure --with-cuda adds it)");
	tell(result, "GPU", "gpu", text);
	free(text);
	if (WITH_CUDA && state == GPU_BROKEN)
		fail(result, format_text("CUDA: %s", detail),
		     "See that nvidia-smi works, or hide the GPU with CUDA_VISIBLE_DEVICES=");
	if (WITH_CUDA && state == GPU_READY)
		check_codecs(result, true);
}

static void check_all(json_t *result, const char *lower)
{
	const char *advice, *folder = select_provider(lower, NULL, &advice);

	tell(result, "comp", "comp", PACKAGE_VERSION);
	tell(result, "vector path", "vector_path", comp_pack_isa());
	if (!folder) {
		fail(result, format_text("cannot find the provider"), advice);
		return;
	}
	/* Two endpoints of one host would otherwise bypass the link and the codecs. */
	setenv("FI_OFI_COMP_SHM", "0", 1);
	if (!check_files(result, folder) || !check_endpoint(result))
		return;
	/* The provider has just loaded them, into a registry of its own. */
	load_plugins();
	/* A job that describes no buffers has no need of the library. */
	if (!load_descriptions(folder))
		tell(result, "not tested", "not_tested",
		     "grid and lossy, since libfabric-comp.so.1 does not load");
	/* It would hide a plug-in that changes the data behind an error of another kind. */
	setenv("FI_OFI_COMP_CHECKSUM", "0", 1);
	setenv("FI_OFI_COMP_MIN_SIZE", "4k", 1);
	setenv("FI_OFI_COMP_CHUNK_SIZE", "auto", 1);
	check_codecs(result, false);
	check_gpu(result);
}

static int check_main(int argc, char **argv)
{
	static const struct option options[] = { { "over", required_argument, NULL, 'o' },
						 COMMON_OPTIONS };
	const char *lower = NULL;
	json_t *result;
	bool good;

	while (next_option(argc, argv, options) != -1)
		lower = parse_lower(optarg);
	if (optind != argc)
		usage_error("check takes no argument such as '%s'", printable(argv[optind]));
	result = must(json_pack("{s[] s[]}", "transfers", "failures"));
	/* The provider's own messages go to standard error, and advice refers to them. */
	setlinebuf(stdout);
	check_all(result, lower);
	good = !json_array_size(member(result, "failures"));
	json_object_set_new(result, "ok", json_boolean(good));
	if (as_json)
		print_json(stdout, result);
	else
		puts(good ? "\ncomp works on this host. Start a job with: fi_comp run -- mpirun ..."
			  : "\ncomp does NOT work on this host.");
	json_decref(result);
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command check_command = {
	.name = "check",
	.summary = "Test that comp works on this host",
	.help = "usage: fi_comp check [--over tcp|verbs] [--json]\n\n"
		"Opens two endpoints on this host and moves checked data between them with each\n"
		"codec, from the GPU too if there is one. Each failure says what to do.\n\n"
		"  --over tcp|verbs  the provider below [verbs if there is a device, else tcp]\n"
		"  --json            print the findings as JSON\n",
	.main = check_main,
};
