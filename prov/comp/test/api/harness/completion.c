/* SPDX-License-Identifier: BSD-2-Clause */
/* Drives progress, and keeps each completion until the case asks for it. Any thread may call. */
#include "internal.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>

#define BATCH 8
#define POLLS_PER_YIELD 16
#define SETTLE_SECONDS 0.1

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct completion *kept;
/* Those before kept_first have been taken. */
static size_t kept_first, kept_count, kept_room, total;

static void keep(struct completion completion)
{
	pthread_mutex_lock(&lock);
	if (kept_first > kept_count / 2) {
		kept_count -= kept_first;
		memmove(kept, kept + kept_first, kept_count * sizeof(*kept));
		kept_first = 0;
	}
	if (kept_count == kept_room) {
		struct completion *grown;

		kept_room = 2 * kept_room + 64;
		grown = realloc(kept, kept_room * sizeof(*kept));
		CHECK(grown);
		kept = grown;
	}
	completion.order = total++;
	kept[kept_count++] = completion;
	pthread_mutex_unlock(&lock);
}

/* Entries and error entries name their common fields alike. */
#define FIELDS_OF(entry) \
	.context = (entry).op_context, .flags = (entry).flags, .len = (entry).len, \
	.buf = (entry).buf, .data = (entry).data, .tag = (entry).tag

static void read_error(struct fid_cq *cq)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t count = fi_cq_readerr(cq, &entry, 0);

	/* Another thread may have taken it. */
	if (count == -FI_EAGAIN)
		return;
	CHECK_EQ(count, 1);
	CHECK(entry.err > 0);
	keep((struct completion){ FIELDS_OF(entry), .olen = entry.olen, .err = entry.err,
				  .src = FI_ADDR_NOTAVAIL });
}

static void read_cq(struct node *node)
{
	struct fi_cq_tagged_entry entries[BATCH];
	fi_addr_t src[BATCH] = { 0 };
	size_t room = node->opts.own_cq ? 0 : BATCH;
	ssize_t count = node->info->caps & FI_SOURCE ? fi_cq_readfrom(node->cq, entries, room, src)
						     : fi_cq_read(node->cq, entries, room);

	if (count == -FI_EAVAIL && room)
		read_error(node->cq);
	else if (count < 0 && count != -FI_EAVAIL)
		CHECK_EQ(count, -FI_EAGAIN);
	for (ssize_t i = 0; i < count; i++)
		keep((struct completion){ FIELDS_OF(entries[i]), .src = src[i] });
}

void progress(void)
{
	static _Thread_local unsigned int polls;

	for (size_t i = 0; i < node_count; i++) {
		if (open_nodes[i] && open_nodes[i]->cq && !open_nodes[i]->opts.share_cq)
			read_cq(open_nodes[i]);
	}
	/* There may be more ranks than cores, but each yield can cost a whole time slice. */
	if (!(++polls % POLLS_PER_YIELD))
		sched_yield();
}

void progress_for(double seconds)
{
	double end = now() + seconds * job.slowdown;

	/* On a busy machine the time can pass in a single yield. */
	for (int rounds = 0; rounds < 10 || now() < end; rounds++)
		progress();
}

static bool find(const void *context, struct completion *taken)
{
	bool found;
	size_t i;

	pthread_mutex_lock(&lock);
	for (i = kept_first; i < kept_count && kept[i].context != context; i++)
		;
	found = i < kept_count;
	if (found && taken) {
		*taken = kept[i];
		memmove(&kept[kept_first + 1], &kept[kept_first], (i - kept_first) * sizeof(*kept));
		kept_first++;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

bool completed(const void *context)
{
	return find(context, NULL);
}

struct completion await_any(const void *context)
{
	struct completion completion;

	PROGRESS_UNTIL(find(context, &completion));
	return completion;
}

struct completion await_status(const void *context, int err)
{
	struct completion completion = await_any(context);

	if (completion.err != err)
		die("completed with %d (%s), not %d", completion.err, fi_strerror(completion.err),
		    err);
	return completion;
}

size_t settle(const void *context)
{
	size_t count = 0, before;

	do {
		before = count;
		progress_for(SETTLE_SECONDS);
		for (; completed(context); count++)
			await_status(context, 0);
	} while (count != before);
	return count;
}

void completions_finish(void)
{
	progress_for(0);
	if (kept_count > kept_first)
		die("%zu stray completions; the first has context %p, flags %#" PRIx64
		    ", length %zu and error %d",
		    kept_count - kept_first, kept[kept_first].context, kept[kept_first].flags,
		    kept[kept_first].len, kept[kept_first].err);
}
