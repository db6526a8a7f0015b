/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the options and variables with which a job undoes what `fi_comp run` has set. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

#define MCA_PREFIX "OMPI_MCA_"
#define NO_VARIABLES "keeps comp's variables from the ranks"
#define NOT_LIBFABRIC(mpi) "keeps " mpi " away from libfabric"
#define NOT_COMP "selects another provider"

/* Whether a list of Open MPI's components leaves the one that is needed. */
static bool allows(const char *list, const char *needed)
{
	char *item = format_text(",%s,", needed),
	     *items = format_text(",%s,", list + (*list == '^'));
	bool listed = strstr(items, item);

	free(item);
	free(items);
	return listed != (*list == '^');
}

static bool contains(const char *value, const char *needed)
{
	return *value != '^' && strcasestr(value, needed);
}

static bool differs(const char *value, const char *wrong)
{
	return strcmp(value, wrong) != 0;
}

/* Whether the value keeps what this variable has here. */
static bool keeps(const char *value, const char *variable)
{
	const char *own = getenv(variable);

	return !own || strstr(value, own);
}

static const struct rule {
	const char *name;
	bool (*is_harmless)(const char *value, const char *operand);
	const char *operand, *effect;
} rules[] = {
	{ MCA_PREFIX "pml", allows, "ob1", "keeps Open MPI off pml ob1, which leads to comp" },
	{ MCA_PREFIX "btl", allows, "ofi", NOT_LIBFABRIC("Open MPI") },
	{ MCA_PREFIX "btl_ofi_mode", differs, "0", "keeps Open MPI's messages from libfabric" },
	{ MCA_PREFIX "opal_common_ofi_provider_include", contains, "comp", NOT_COMP },
	{ MCA_PREFIX "btl_ofi_provider_include", contains, "comp", NOT_COMP },
	{ MCA_PREFIX "mtl_ofi_provider_include", contains, "comp", NOT_COMP },
	{ "MPIR_CVAR_CH4_NETMOD", contains, "ofi", NOT_LIBFABRIC("MPICH") },
	{ "I_MPI_FABRICS", contains, "ofi", NOT_LIBFABRIC("Intel MPI") },
	{ "I_MPI_OFI_PROVIDER", contains, "comp", NOT_COMP " in Intel MPI" },
	{ "FI_PROVIDER", contains, "comp", NOT_COMP },
	{ "FI_PROVIDER_PATH", keeps, "FI_PROVIDER_PATH", "may hide comp from libfabric" },
	{ "FI_OFI_COMP_STATS", keeps, "FI_OFI_COMP_STATS", "puts the statistics elsewhere" },
	{ "--export", contains, "ALL", NO_VARIABLES },
	{ "SBATCH_EXPORT", contains, "ALL", NO_VARIABLES },
	{ "SLURM_EXPORT_ENV", contains, "ALL", NO_VARIABLES },
};

static void add(json_t *found, const char *typed, const char *effect)
{
	char *sentence = format_text("'%s' %s.", printable(typed), effect);

	json_object_set_new_nocheck(found, sentence, json_null());
	free(sentence);
}

/* Frees typed, which is the setting as the user wrote it. */
static void judge(json_t *found, const char *name, const char *value, char *typed)
{
	/* Only the shell knows what a $ comes to. */
	for (size_t i = 0; i < ARRAY_SIZE(rules) && *value && !strchr(value, '$'); i++) {
		if (!strcmp(name, rules[i].name) && !rules[i].is_harmless(value, rules[i].operand))
			add(found, typed, rules[i].effect);
	}
	free(typed);
}

static void judge_assignment(json_t *found, const char *text)
{
	char *name = must(strndup(text, strcspn(text, "=")));

	if (text[strlen(name)])
		judge(found, name, text + strlen(name) + 1, must(strdup(text)));
	free(name);
}

static void judge_option(json_t *found, const char *option, const char *first, const char *second)
{
	const char *name = option + strspn(option, "-");

	if (strstr(name, "mca")) {
		char *variable = format_text(MCA_PREFIX "%s", first);

		judge(found, variable, second, format_text("%s %s %s", option, first, second));
		free(variable);
	} else if (!strcmp(name, "genv") || !strcmp(name, "env")) {
		judge(found, first, second, format_text("%s %s %s", option, first, second));
	} else if (!strcmp(name + (*name == 'g'), "envnone") ||
		   !strcmp(name + (*name == 'g'), "envlist")) {
		add(found, option, NO_VARIABLES);
	} else {
		judge(found, option, first, format_text("%s %s", option, first));
	}
}

json_t *find_overrides(const struct job *job)
{
	/* Anew, since the launcher's options have been amended. */
	json_t *found = must(json_object()), *words = words_of(job->command);

	for (size_t i = 0; i < json_array_size(words); i++) {
		const char *word = word_at(words, i);

		judge_assignment(found, word);
		if (*word == '-')
			judge_option(found, word, word_at(words, i + 1), word_at(words, i + 2));
		else if (is_program(word, "setvars.sh") || is_program(word, "vars.sh"))
			add(found, word,
			    "may reset FI_PROVIDER_PATH; source it before fi_comp run");
	}
	for (char **variable = environ; *variable; variable++)
		judge_assignment(found, *variable);
	json_decref(words);
	return found;
}
