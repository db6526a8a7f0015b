/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a target on its seeds, in a build without libFuzzer. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fuzz.h"

/* In an allocation of the exact size, so that a sanitizer sees any read past the end. */
static int replay(const char *path)
{
	FILE *file = fopen(path, "rb");
	uint8_t *data = NULL;
	struct stat status;
	int ret = -1;

	if (file && !fstat(fileno(file), &status))
		data = malloc(status.st_size);
	if (data && fread(data, status.st_size, 1, file) == 1)
		ret = LLVMFuzzerTestOneInput(data, status.st_size);
	else
		perror(path);
	free(data);
	if (file)
		fclose(file);
	return ret;
}

/* Weak, so that libFuzzer's takes its place. */
__attribute__((weak)) int main(int argc, char **argv)
{
	char pattern[PATH_MAX];
	glob_t seeds;
	int ret = 0;

	snprintf(pattern, sizeof(pattern), SEED_DIR "/%s/*", program_invocation_short_name);
	if (glob(pattern, 0, NULL, &seeds)) {
		fprintf(stderr, "no seeds match %s\n", pattern);
		return 1;
	}
	for (size_t i = 0; i < seeds.gl_pathc && !ret; i++) {
		fprintf(stderr, "%s\n", seeds.gl_pathv[i]);
		ret = replay(seeds.gl_pathv[i]);
	}
	globfree(&seeds);
	return !!ret;
}
