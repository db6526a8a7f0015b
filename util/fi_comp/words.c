/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The words of a job's command line and of the shell scripts on it. This is no shell: what the
 * words suggest only chooses between messages and defaults.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job.h"

#define SCRIPT_MAX (1024 * 1024)
#define BLANKS " \t\r\n"

char *find_program(const char *name)
{
	const char *folders = getenv("PATH");
	char *list, *rest, *found = NULL;

	if (strchr(name, '/') || !folders)
		return realpath(name, NULL);
	list = must(strdup(folders));
	for (char *folder = strtok_r(list, ":", &rest); folder && !found;
	     folder = strtok_r(NULL, ":", &rest)) {
		char *path = format_text("%s/%s", folder, name);

		found = access(path, X_OK) ? NULL : realpath(path, NULL);
		free(path);
	}
	free(list);
	return found;
}

bool is_program(const char *word, const char *name)
{
	size_t len = strlen(word), name_len = strlen(name);

	return len >= name_len && !strcmp(word + len - name_len, name) &&
	       (len == name_len || strchr("/;&|(`=", word[len - name_len - 1]));
}

static void add_words(json_t *words, const char *text)
{
	char *copy = must(strdup(text)), *end = copy, *rest;

	for (; *text; text++) {
		if (!strchr("'\"\\", *text))
			*end++ = *text;
	}
	*end = '\0';
	for (char *word = strtok_r(copy, BLANKS, &rest); word;
	     word = strtok_r(NULL, BLANKS, &rest)) {
		size_t len = strlen(word);

		json_array_append_new(words,
				      json_stringn_nocheck(word, len - (word[len - 1] == ';')));
	}
	free(copy);
}

/* Reading a pipe would take its text from the job. */
static FILE *open_script(const char *path)
{
	struct stat status;

	if (!path || stat(path, &status) || !S_ISREG(status.st_mode) || status.st_size > SCRIPT_MAX)
		return NULL;
	return fopen(path, "re");
}

static void add_script(json_t *words, const char *path, bool given_to_shell)
{
	FILE *file = open_script(path);
	bool is_script = given_to_shell;
	char *line = NULL;
	size_t size;

	while (file && getline(&line, &size, file) > 0) {
		const char *text = line + strspn(line, BLANKS);

		is_script |= !strncmp(line, "#!", 2) && strstr(line, "sh");
		if (!is_script)
			break;
		if (*text != '#' || !strncmp(text, "#SBATCH", strlen("#SBATCH")))
			add_words(words, text);
		if (!strstr(line, "\\\n"))
			json_array_append_new(words, json_string(""));
	}
	free(line);
	if (file)
		fclose(file);
}

json_t *words_of(char **command)
{
	json_t *words = must(json_array());
	/* Intel's mpirun is a script, but not the user's. */
	char *program = is_program(command[0], "mpirun") ? NULL : find_program(command[0]);

	for (char **word = command; *word; word++)
		add_words(words, *word);
	add_script(words, program, false);
	for (char **word = command + 1; *word; word++)
		add_script(words, *word,
			   is_program(word[-1], "sh") || is_program(word[-1], "bash"));
	free(program);
	return words;
}

const char *word_at(const json_t *words, size_t index)
{
	const char *word = json_string_value(json_array_get(words, index));

	return word ? word : "";
}

bool mentions(const json_t *words, const char *name)
{
	for (size_t i = 0; i < json_array_size(words); i++) {
		if (is_program(word_at(words, i), name))
			return true;
	}
	return false;
}
