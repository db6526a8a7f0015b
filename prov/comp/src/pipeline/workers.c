/* SPDX-License-Identifier: BSD-2-Clause */
/* Optional threads that encode and decode chunks for one endpoint. */
#include "pipeline/workers.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "codec/catalog.h"

/* Longer than the gap between chunks of a stream, so that only its first one pays for a wake-up. */
#define SPIN_NS 200000

struct comp_worker {
	struct comp_workers *pool;
	struct comp_codec_state *state;
	pthread_t thread;
};

struct comp_workers {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	TAILQ_HEAD(, comp_task) queue;
	bool stopping;
	atomic_size_t queued, open[2]; /* open counts by comp_task.encode */
	size_t count;
	struct comp_worker threads[];
};

/* NULL when it is time to stop. */
static struct comp_task *next_task(struct comp_workers *pool)
{
	int64_t until = comp_now() + SPIN_NS;
	struct comp_task *task;

	while (!pool->queued && comp_now() < until)
		sched_yield();
	pthread_mutex_lock(&pool->lock);
	while (!(task = TAILQ_FIRST(&pool->queue)) && !pool->stopping)
		pthread_cond_wait(&pool->wake, &pool->lock);
	if (task) {
		TAILQ_REMOVE(&pool->queue, task, entry);
		pool->queued--;
	}
	pthread_mutex_unlock(&pool->lock);
	return task;
}

static size_t encode(struct comp_codec_state *state, const struct comp_task *task)
{
	comp_codec_state_set_level(state, task->zstd_level);
	return comp_codec_encode(task->codec, state, &task->shape, task->plain, task->plain_len,
				 task->coded, task->plain_len - 1);
}

static void *work(void *arg)
{
	struct comp_worker *self = arg;
	struct comp_task *task;

	while ((task = next_task(self->pool))) {
		int64_t start = comp_now();

		if (task->encode)
			task->coded_len = encode(self->state, task);
		else
			task->error = task->codec->decode(self->state, task->coded, task->coded_len,
							  task->plain, task->plain_len);
		task->time = comp_now() - start;
		self->pool->open[task->encode]--;
		task->done = true;
	}
	return NULL;
}

static int add_worker(struct comp_workers *pool, int zstd_level)
{
	struct comp_worker *worker = &pool->threads[pool->count];
	int ret;

	worker->pool = pool;
	worker->state = comp_codec_state_new(zstd_level);
	if (!worker->state)
		return -FI_ENOMEM;
	ret = comp_thread_start(&worker->thread, work, worker);
	if (ret) {
		COMP_WARN("cannot start a codec thread: %s", fi_strerror(-ret));
		comp_codec_state_free(worker->state);
		return -FI_ENOMEM;
	}
	pool->count++;
	return 0;
}

int comp_workers_start(size_t count, int zstd_level, struct comp_workers **workers)
{
	struct comp_workers *pool;
	cpu_set_t cpus;
	int ret = 0;

	if (!count)
		return 0;
	/* Threads inherit the binding, so they would only take turns with the polling caller. */
	if (!sched_getaffinity(0, sizeof(cpus), &cpus) && CPU_COUNT(&cpus) == 1) {
		COMP_WARN("starting no codec threads, since the process is bound to one CPU");
		return 0;
	}
	pool = calloc(1, sizeof(*pool) + count * sizeof(pool->threads[0]));
	if (!pool)
		return -FI_ENOMEM;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->wake, NULL);
	TAILQ_INIT(&pool->queue);
	while (!ret && pool->count < count)
		ret = add_worker(pool, zstd_level);
	if (ret)
		comp_workers_stop(pool);
	else
		*workers = pool;
	return ret;
}

void comp_workers_stop(struct comp_workers *workers)
{
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->wake);
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->count; i++) {
		pthread_join(workers->threads[i].thread, NULL);
		comp_codec_state_free(workers->threads[i].state);
	}
	pthread_cond_destroy(&workers->wake);
	pthread_mutex_destroy(&workers->lock);
	free(workers);
}

bool comp_workers_are_busy(const struct comp_workers *workers, bool encode)
{
	return workers->open[encode] > workers->count;
}

void comp_workers_submit(struct comp_workers *workers, struct comp_task *task)
{
	task->done = false;
	workers->open[task->encode]++;
	pthread_mutex_lock(&workers->lock);
	TAILQ_INSERT_TAIL(&workers->queue, task, entry);
	workers->queued++;
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_signal(&workers->wake);
}

/* The thread that has the task may be waiting for this very CPU. */
bool comp_task_is_done(const struct comp_task *task)
{
	if (!task->done)
		sched_yield();
	return task->done;
}
