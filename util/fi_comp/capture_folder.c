/* SPDX-License-Identifier: BSD-2-Clause */
/* The folder in which a job's ranks leave samples of their messages. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "job.h"

bool open_capture(struct job *job, const char *wanted)
{
	if (make_folder(&job->capture, wanted, 0700, "FI_OFI_COMP_CAPTURE"))
		return true;
	say("cannot keep messages in %s: %s", printable(wanted), strerror(errno));
	return false;
}

void tell_of_capture(const struct job *job)
{
	json_t *names = list_captures(job->capture.path), *unused;
	size_t files = 0, earlier = 0;
	const char *name;
	double bytes = 0;

	json_object_foreach(names, name, unused) {
		char *path = format_text("%s/%s", job->capture.path, name);
		struct stat status;

		/* Another task's rank may have written before this task first looked. */
		if (!job->step && member(job->capture.earlier, name)) {
			earlier++;
		} else if (!stat(path, &status)) {
			bytes += (double)status.st_size;
			files++;
		}
		free(path);
	}
	json_decref(names);
	if (files)
		say("captured %s of messages from %zu process%s", bytes_text(bytes), files,
		    plural((double)files, "es"));
	else if (!is_submitted(job))
		say("no messages were captured. For those within one host, give Open MPI "
		    "'--mca btl self,ofi', or MPICH '-genv MPIR_CVAR_NOLOCAL 1'");
	if (earlier)
		say("the folder also has %zu capture%s from before, which bench will read too",
		    earlier, plural((double)earlier, "s"));
	if (files || is_submitted(job))
		say("for a verdict on a link: fi_comp bench --link 25G %s",
		    quoted(job->capture.path));
}
