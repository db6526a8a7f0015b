/* SPDX-License-Identifier: BSD-2-Clause */
/* Picks the command, and handles the options that all of them have. */
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "tool.h"

static const struct command *const commands[] = { &run_command, &compare_command, &check_command,
						  &bench_command, &report_command };
static const struct command *command;

bool as_json;

static void print_overview(FILE *file)
{
	fputs("usage: fi_comp COMMAND [OPTION...] [ARGUMENT...]\n"
	      "       fi_comp --help | --version\n\n"
	      "comp is a libfabric provider that compresses what goes over the network.\n\n",
	      file);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(file, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\nEach command takes --help and --json. The manual is fi_comp(1).\n", file);
}

/* A result that a full disk swallowed is a failure. */
static int finish(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	say("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}

_Noreturn void usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("fi_comp: ", stderr);
	vfprintf(stderr, format, args);
	va_end(args);
	fprintf(stderr, "\nTry 'fi_comp %s%s--help'.\n", command ? command->name : "",
		command ? " " : "");
	exit(EXIT_USAGE);
}

uint32_t parse_count(const char *option, const char *text)
{
	char *end;
	unsigned long long count = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || !count || count > UINT32_MAX)
		usage_error("--%s takes a whole number from 1, not '%s'", option, printable(text));
	return count;
}

int next_option(int argc, char **argv, const struct option *options)
{
	/* What follows the first word of a job's command line is the job's own. */
	const char *letters =
		!command || command == &run_command || command == &compare_command ? "+:hV" : ":hV";

	for (;;) {
		int option = getopt_long(argc, argv, letters, options, NULL);

		switch (option) {
		case 'j':
			as_json = true;
			break;
		case 'h':
			if (command)
				fputs(command->help, stdout);
			else
				print_overview(stdout);
			exit(finish(EXIT_SUCCESS));
		case 'V':
			puts("fi_comp " PACKAGE_VERSION);
			exit(finish(EXIT_SUCCESS));
		case ':':
			usage_error("%s needs a value", printable(argv[optind - 1]));
		case '?':
			if (optopt && strncmp(argv[optind - 1], "--", 2) != 0)
				usage_error("there is no option -%c", optopt);
			usage_error("there is no option %s", printable(argv[optind - 1]));
		default:
			return option;
		}
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = { COMMON_OPTIONS };
	int first;

	next_option(argc, argv, options);
	first = optind;
	if (first == argc) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[first], commands[i]->name))
			command = commands[i];
	}
	if (!command)
		usage_error("there is no command '%s'", printable(argv[first]));
	optind = 0;
	return finish(command->main(argc - first, argv + first));
}
