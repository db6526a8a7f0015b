/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The statistics of all endpoints of the process. Each hands in a snapshot of itself, so that one
 * domain's thread never reads another's counters while the process runs.
 */
#include "stats/report.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "stats/file.h"
#include "stats/snapshot.h"

/* The interval doubles, since thousands of ranks may share one file server. */
#define FIRST_INTERVAL COMP_SECOND
#define LAST_INTERVAL (256 * COMP_SECOND)
#define ADDRESSES_MAX 16

/* An open endpoint. */
struct member {
	struct comp_details details;
	TAILQ_ENTRY(member) entry;
	struct comp_counters *counters;
	json_t *snapshot;
	size_t memory;
	int64_t due_at, interval;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, member) members = TAILQ_HEAD_INITIALIZER(members);
static struct report {
	char *path;
	json_t *closed; /* a record of the endpoints that have gone */
	size_t memory, peak_memory;
	int64_t written_at;
	bool complained;
} report;

static void take_snapshot(struct member *member)
{
	json_t *snapshot = comp_snapshot_take(member->counters);
	size_t memory = member->details.peak_memory;

	report.memory += memory - member->memory;
	report.peak_memory = MAX(report.peak_memory, report.memory);
	member->memory = memory;
	if (snapshot) {
		json_decref(member->snapshot);
		member->snapshot = snapshot;
	}
}

static void add_snapshot(json_t *record, const struct member *member)
{
	comp_record_add(record, member->snapshot);
	comp_snapshot_trim_peers(json_object_get(record, "peers"));
	comp_timeline_fold(json_object_get(record, "timeline"));
}

/* To stderr, with the figures: it may be the only sign that this process used comp. */
static void complain(const json_t *record, int error, bool complete)
{
	const json_t *sent = json_object_get(json_object_get(record, "totals"), "sent");

	if (complete)
		fprintf(stderr, "ofi_comp: cannot write %s (%s); sent %lld plain bytes as %lld\n",
			report.path, fi_strerror(error), comp_record_count(sent, "plain_bytes"),
			comp_record_count(sent, "wire_bytes"));
	else
		fprintf(stderr, "ofi_comp: comp is on, but cannot write %s (%s)\n", report.path,
			fi_strerror(error));
}

static void write_file(bool complete)
{
	json_t *record = json_deep_copy(report.closed);
	const struct member *member;
	struct rusage usage = { 0 };
	int ret = -FI_ENOMEM;

	getrusage(RUSAGE_SELF, &usage);
	TAILQ_FOREACH(member, &members, entry)
		add_snapshot(record, member);
	if (!json_object_update_new(
		    record, json_pack("{sb sI sI}", "complete", complete, "peak_buffer_bytes",
				      (json_int_t)report.peak_memory, "peak_resident_bytes",
				      (json_int_t)usage.ru_maxrss * 1024)))
		ret = comp_stats_file_write(report.path, record);
	if (ret && (complete || !report.complained))
		complain(record, -ret, complete);
	report.complained |= ret != 0;
	report.written_at = comp_now();
	json_decref(record);
}

static void lock_report(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_report(void)
{
	pthread_mutex_unlock(&lock);
}

static void forget(struct member *member)
{
	TAILQ_REMOVE(&members, member, entry);
	report.memory -= member->memory;
	member->counters->details = NULL;
	json_decref(member->snapshot);
}

/* A child counts only what it opens itself, in a file of its own. Peers still point at the rest. */
static void start_afresh(void)
{
	while (!TAILQ_EMPTY(&members))
		forget(TAILQ_FIRST(&members));
	free(report.path);
	json_decref(report.closed);
	report = (struct report){ 0 };
	unlock_report();
}

static void watch_forks(void)
{
	pthread_atfork(lock_report, unlock_report, start_afresh);
}

/*
 * No domain's lock is taken, since its holder may be the caller of exit(). An endpoint that is
 * still running only counts up and appends peers, and cannot close meanwhile.
 */
__attribute__((destructor)) static void write_at_exit(void)
{
	struct timespec deadline = { .tv_sec = time(NULL) + 2 };
	struct member *member;

	/* exit() may come from a signal handler that has interrupted the holder. */
	if (pthread_mutex_timedlock(&lock, &deadline))
		return;
	TAILQ_FOREACH(member, &members, entry)
		take_snapshot(member);
	if (!TAILQ_EMPTY(&members))
		write_file(true);
	unlock_report();
}

static bool start(const char *folder)
{
	if (!report.path)
		report.path = comp_stats_file_name(folder);
	if (!report.closed) {
		report.closed = comp_stats_file_header();
		json_object_set_new(report.closed, "addresses", json_array());
	}
	return report.path && report.closed;
}

static void note_address(const struct comp_name *name)
{
	json_t *addresses = json_object_get(report.closed, "addresses");
	char text[COMP_NAME_TEXT_MAX];

	if (name->len && json_array_size(addresses) < ADDRESSES_MAX)
		json_array_append_new(addresses,
				      json_string(comp_name_print(name, text, sizeof(text))));
}

static struct member *member_new(struct comp_counters *counters,
				 const struct comp_identity *identity)
{
	struct member *member = calloc(1, sizeof(*member));

	if (!member || comp_hash_init(&member->details.peers_by_name)) {
		free(member);
		return NULL;
	}
	member->details.identity = *identity;
	STAILQ_INIT(&member->details.peers);
	member->counters = counters;
	member->interval = FIRST_INTERVAL;
	member->due_at = comp_now() + member->interval;
	return member;
}

static void member_free(struct member *member)
{
	for (struct comp_peer_counters *peer = STAILQ_FIRST(&member->details.peers), *next; peer;
	     peer = next) {
		next = STAILQ_NEXT(peer, entry);
		free(peer);
	}
	comp_hash_destroy(&member->details.peers_by_name);
	free(member);
}

static struct member *member_of(const struct comp_counters *counters)
{
	return container_of(counters->details, struct member, details);
}

int comp_report_join(const char *folder, struct comp_counters *counters,
		     const struct comp_identity *identity)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct member *member;

	if (!folder || counters->details)
		return 0;
	pthread_once(&once, watch_forks);
	lock_report();
	member = start(folder) ? member_new(counters, identity) : NULL;
	if (member) {
		counters->details = &member->details;
		TAILQ_INSERT_TAIL(&members, member, entry);
		if (!identity->connected)
			note_address(&identity->name);
		take_snapshot(member);
		if (member == TAILQ_FIRST(&members))
			write_file(false);
	}
	unlock_report();
	return member ? 0 : -FI_ENOMEM;
}

void comp_report_renew(struct comp_counters *counters)
{
	int64_t now = counters->details ? comp_now() : 0;
	struct member *member;

	if (!counters->details || now < member_of(counters)->due_at)
		return;
	member = member_of(counters);
	lock_report();
	take_snapshot(member);
	/* A server's many endpoints must not each have their turn. */
	if (now - report.written_at >= member->interval / 2)
		write_file(false);
	member->interval = MIN(2 * member->interval, LAST_INTERVAL);
	member->due_at = now + member->interval;
	unlock_report();
}

void comp_report_leave(struct comp_counters *counters)
{
	struct member *member;

	if (!counters->details)
		return;
	member = member_of(counters);
	lock_report();
	take_snapshot(member);
	add_snapshot(report.closed, member);
	forget(member);
	member_free(member);
	if (TAILQ_EMPTY(&members))
		write_file(true);
	unlock_report();
}
