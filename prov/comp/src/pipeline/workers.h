/* SPDX-License-Identifier: BSD-2-Clause */
/* Optional threads that encode and decode chunks for one endpoint. */
#ifndef COMP_WORKERS_H
#define COMP_WORKERS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "codec/shape.h"

struct comp_workers;

struct comp_task {
	const struct comp_codec *codec;
	bool encode;
	void *plain, *coded;
	size_t plain_len;
	size_t coded_len; /* in to a decode; out of an encode, 0 if the chunk did not shrink */
	int error;	  /* out of a decode */
	int64_t time;	  /* that the codec took */
	/* In to an encode. */
	struct comp_shape shape;
	int zstd_level;

	TAILQ_ENTRY(comp_task) entry;
	atomic_bool done;
};

/* Leaves *workers NULL if count is 0, or if the caller may run on one CPU only. */
int comp_workers_start(size_t count, int zstd_level, struct comp_workers **workers);
/* No task may be open. */
void comp_workers_stop(struct comp_workers *workers);

/* Whether one more task would only wait in line. */
bool comp_workers_are_busy(const struct comp_workers *workers, bool encode);
void comp_workers_submit(struct comp_workers *workers, struct comp_task *task);
bool comp_task_is_done(const struct comp_task *task);

#endif /* COMP_WORKERS_H */
