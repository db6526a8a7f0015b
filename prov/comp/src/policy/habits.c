/* SPDX-License-Identifier: BSD-2-Clause */
/* How a process spends its time, as far as the policy needs to know. */
#include "policy/constants.h"
#include "policy/policy.h"

void comp_habits_init(struct comp_habits *habits)
{
	*habits =
		(struct comp_habits){ .pack = { .pace = FIRST_PACK_PACE, .weight = COMP_CHUNK_MAX },
				      .kernel = { FIRST_LAUNCH, FIRST_GPU_PACE },
				      .threads = 1 };
}

/*
 * A transport may take its time in a later poll than the one that it is given the bytes in, and an
 * arrival is known before its poll has ended. So a sample ends with a time, and spans a run each
 * way. Otherwise every other one is empty, and the rest pass for outliers.
 */
void comp_habits_note_work(struct comp_habits *habits, size_t len, int64_t time)
{
	habits->work_len += len;
	habits->work_time += time;
	if (!time || habits->work_len < 2 * RAW_RUN)
		return;
	comp_average_add(&habits->transport, (double)habits->work_len, (double)habits->work_time);
	habits->work_len = 0;
	habits->work_time = 0;
}

void comp_habits_note_duplex(struct comp_habits *habits, size_t len, bool simultaneous)
{
	habits->duplex += (simultaneous - habits->duplex) * (double)len / (double)(len + RAW_RUN);
}

/* One long absence, such as a lost time slice, must not pass for a habit. */
void comp_habits_note_overlap(struct comp_habits *habits, size_t len, int64_t time)
{
	double pace = (double)time < PROMPT ? 0 : (double)time / (double)len;

	habits->hidden = MIN(pace, habits->last_hidden);
	habits->last_hidden = pace;
}

/*
 * Half of the error is made good, by the two terms as the squares of their shares. So short batches
 * teach the launch, and long ones the pace. One slow batch may be a lost time slice.
 */
void comp_habits_note_kernel(struct comp_habits *habits, size_t len, size_t batch_len, int64_t time)
{
	struct comp_kernel_cost *cost = &habits->kernel;
	double launch = cost->launch, work = cost->pace * (double)batch_len;
	double error = MIN((double)time, 4 * (launch + work)) - launch - work;
	double step = error / 2 * (double)len / (double)batch_len / (launch * launch + work * work);

	cost->launch *= 1 + step * launch;
	cost->pace *= 1 + step * work;
}

bool comp_habits_overlap(const struct comp_habits *habits)
{
	return habits->hidden > habits->pack.pace;
}
