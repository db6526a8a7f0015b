/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a folder of statistics files and sums them. docs/statistics.md has both formats. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "stats/capture_format.h"
#include "stats/timeline.h"
#include "tool.h"

#define FILE_MAX (1024 * 1024)
#define BUSIEST 10

struct flow {
	char *from, *address;
	json_int_t plain, wire;
};

struct sum {
	json_t *totals, *timeline, *skipped;
	json_t *listed;	       /* may be NULL */
	json_t *hosts, *ranks; /* sets */
	json_t *owners;	       /* the process at each address */
	json_t *originals;
	json_t *failures; /* for each cause, the set of hosts */
	const char *step;
	json_int_t processes, unfinished, size, peak_buffer, peak_resident;
	struct flow busiest[BUSIEST + 1]; /* in order, with room for a newcomer */
};

json_t *list_folder(const char *folder)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, NULL, versionsort);
	json_t *names;

	if (count < 0)
		return NULL;
	names = must(json_object());
	for (int i = 0; i < count; i++) {
		if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
			json_object_set_new_nocheck(names, entries[i]->d_name, json_null());
		free(entries[i]);
	}
	free(entries);
	return names;
}

static bool has_counts(const json_t *object, const char *first, const char *second)
{
	return json_is_integer(member(object, first)) && number_of(object, first) >= 0 &&
	       json_is_integer(member(object, second)) && number_of(object, second) >= 0;
}

static bool each_has_counts(json_t *object, const char *first, const char *second)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		if (!has_counts(value, first, second))
			return false;
	}
	return json_is_object(object);
}

static bool is_whole_side(const json_t *side)
{
	return has_counts(side, "plain_bytes", "wire_bytes") &&
	       each_has_counts(member(side, "codecs"), "plain_bytes", "coded_bytes");
}

/* Older files have neither. */
static bool has_whole_histograms(const json_t *record)
{
	json_t *sizes = member(member(record, "totals"), "sizes");
	json_t *timeline = member(record, "timeline"), *unused;
	const char *key;

	json_object_foreach(timeline, key, unused) {
		if (comp_timeline_start_of(key) < 0)
			return false;
	}
	return (!sizes || each_has_counts(sizes, "plain_bytes", "coded_bytes")) &&
	       (!timeline || each_has_counts(timeline, "plain_bytes", "coded_bytes"));
}

static bool is_whole(const json_t *record)
{
	const json_t *totals = member(record, "totals"), *network = member(totals, "network");

	return text_of(record, "host") && has_whole_histograms(record) &&
	       (!network || has_counts(network, "plain_bytes", "wire_bytes")) &&
	       json_is_boolean(member(record, "complete")) &&
	       has_counts(record, "peak_buffer_bytes", "peak_resident_bytes") &&
	       json_object_size(member(totals, "endpoints")) &&
	       json_is_object(member(totals, "raw_bytes")) &&
	       is_whole_side(member(totals, "sent")) && is_whole_side(member(totals, "received")) &&
	       each_has_counts(member(record, "peers"), "plain_bytes", "wire_bytes");
}

static bool has_format(const json_t *record, const char *format)
{
	return text_of(record, "format") && !strcmp(text_of(record, "format"), format);
}

static bool is_failure(const json_t *record)
{
	return has_format(record, COMP_FAILURE_FORMAT) && text_of(record, "host") &&
	       text_of(record, "cause");
}

/* Returns why the record cannot be used, to be freed, or NULL. */
static char *judge(const json_t *record)
{
	if (is_failure(record))
		return NULL;
	if (!has_format(record, COMP_RECORD_FORMAT))
		return format_text("not comp's statistics");
	if (comp_record_count(record, "version") != COMP_RECORD_VERSION)
		return format_text("it has format version %lld, and this fi_comp reads %d",
				   comp_record_count(record, "version"), COMP_RECORD_VERSION);
	return is_whole(record) ? NULL : format_text("a count is missing or is not a count");
}

/* The same for a file. *record is the caller's either way. */
static char *load(const char *path, json_t **record)
{
	const char *suffix = strrchr(path, '.');
	json_error_t error;
	struct stat status;

	if (stat(path, &status))
		return format_text("%s", strerror(errno));
	if (!S_ISREG(status.st_mode))
		return format_text("not a file");
	if (suffix && !strcmp(suffix, ".part"))
		return format_text("its process had not finished writing it");
	if (status.st_size > FILE_MAX)
		return format_text("too large to be comp's statistics");
	*record = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
	if (*record)
		return judge(*record);
	if (json_error_code(&error) == json_error_cannot_open_file)
		return format_text("%s", error.text);
	return format_text("not JSON, or cut short (line %d: %s)", error.line, error.text);
}

static void note_flow(struct sum *sum, const char *from, const char *address, const json_t *peer)
{
	struct flow flow = { must(strdup(from)), must(strdup(address)),
			     comp_record_count(peer, "plain_bytes"),
			     comp_record_count(peer, "wire_bytes") };
	size_t at = BUSIEST;

	for (; at && (!sum->busiest[at - 1].from || sum->busiest[at - 1].plain < flow.plain); at--)
		sum->busiest[at] = sum->busiest[at - 1];
	sum->busiest[at] = flow;
	free(sum->busiest[BUSIEST].from);
	free(sum->busiest[BUSIEST].address);
}

static void note_process(struct sum *sum, const json_t *record)
{
	bool ranked = json_is_integer(member(record, "rank"));
	json_int_t number = comp_record_count(record, ranked ? "rank" : "pid");
	char *who = format_text("%s %lld", ranked ? "rank" : "pid", number);
	char *label = format_text("%s on %s", who, text_of(record, "host"));
	const char *address;
	json_t *value;
	size_t i;

	sum->processes++;
	sum->unfinished += json_is_false(member(record, "complete"));
	sum->size = MAX(sum->size, comp_record_count(record, "ranks"));
	sum->peak_buffer = MAX(sum->peak_buffer, comp_record_count(record, "peak_buffer_bytes"));
	sum->peak_resident =
		MAX(sum->peak_resident, comp_record_count(record, "peak_resident_bytes"));
	json_object_set_new(sum->hosts, text_of(record, "host"), json_null());
	if (ranked)
		json_object_set_new(sum->ranks, who, json_null());
	json_array_foreach(member(record, "addresses"), i, value)
		json_object_set_new(sum->owners, json_string_value(value), json_string(label));
	json_object_foreach(member(record, "peers"), address, value)
		note_flow(sum, label, address, value);
	comp_record_add(sum->timeline, member(record, "timeline"));
	if (sum->listed)
		json_array_append_new(sum->listed,
				      json_pack("{ss sI sO* sO}", "label", label, "number", number,
						"addresses", member(record, "addresses"), "peers",
						member(record, "peers")));
	free(label);
	free(who);
}

/* A file from before the key "network" tells only what went through shared memory. */
static void supply_network(json_t *totals)
{
	const json_t *sent = member(totals, "sent");
	json_int_t shared = MAX(comp_record_count(sent, "shared_memory_bytes"), 0);

	if (!member(totals, "network"))
		json_object_set_new(
			totals, "network",
			json_pack("{sI sI}", "plain_bytes",
				  MAX(comp_record_count(sent, "plain_bytes") - shared, 0),
				  "wire_bytes",
				  MAX(comp_record_count(sent, "wire_bytes") - shared, 0)));
}

/* On a copy, so that a file that fails half-way leaves nothing behind. */
static bool add_totals(struct sum *sum, const json_t *record)
{
	json_t *totals = must(json_deep_copy(sum->totals));
	bool added;

	supply_network(member(record, "totals"));
	added = comp_record_add(totals, member(record, "totals"));
	json_decref(added ? sum->totals : totals);
	if (added)
		sum->totals = totals;
	return added;
}

static void find_original(struct sum *sum, const char *folder, const char *name)
{
	char *path = format_text("%s/%s", folder, name);
	json_t *record = NULL, *scratch = must(json_object());
	char *reason = load(path, &record);

	if (!reason && comp_record_add(scratch, member(record, "totals")))
		note_original(sum->originals, name, record);
	json_decref(scratch);
	json_decref(record);
	free(reason);
	free(path);
}

static void note_failure(struct sum *sum, const json_t *record)
{
	const char *cause = text_of(record, "cause");

	if (!member(sum->failures, cause))
		json_object_set_new(sum->failures, cause, json_object());
	json_object_set_new(member(sum->failures, cause), text_of(record, "host"), json_null());
}

/* Returns why the record is left out, to be freed, or NULL. */
static char *count_record(struct sum *sum, const char *name, const json_t *record)
{
	const char *step = text_of(record, "slurm_step"), *original;

	if (sum->step && (!step || strcmp(step, sum->step) != 0))
		return NULL;
	if (is_failure(record)) {
		note_failure(sum, record);
		return NULL;
	}
	original = original_of(sum->originals, record);
	if (original && strcmp(original, name) != 0)
		return format_text("a copy of %s", original);
	if (!add_totals(sum, record))
		return format_text("a count is negative, too large or of the wrong kind");
	note_process(sum, record);
	return NULL;
}

static void read_file(struct sum *sum, const char *folder, const char *name)
{
	char *path = format_text("%s/%s", folder, name);
	json_t *record = NULL;
	char *reason = load(path, &record);

	if (!reason)
		reason = count_record(sum, name, record);
	if (reason)
		json_array_append_new(sum->skipped, json_pack("{so so}", "file", json_text(path),
							      "reason", json_text(reason)));
	json_decref(record);
	free(reason);
	free(path);
}

static json_t *take_busiest(struct sum *sum)
{
	json_t *peers = must(json_array());

	for (struct flow *flow = sum->busiest; flow < sum->busiest + BUSIEST && flow->from;
	     flow++) {
		const char *owner = text_of(sum->owners, flow->address);

		json_array_append_new(peers, json_pack("{ss ss sI sI}", "from", flow->from, "to",
						       owner ? owner : flow->address, "plain_bytes",
						       flow->plain, "wire_bytes", flow->wire));
		free(flow->from);
		free(flow->address);
	}
	return peers;
}

/* An MPI may ask in vain for one device and then open another, so a host that used comp is fine. */
static json_t *list_failures(const struct sum *sum)
{
	json_t *failures = must(json_array()), *hosts, *unused;
	const char *cause, *host;

	json_object_foreach(sum->failures, cause, hosts) {
		json_object_foreach(sum->hosts, host, unused)
			json_object_del(hosts, host);
		if (json_object_size(hosts))
			json_array_append_new(
				failures, json_pack("{ss ss sI}", "cause", cause, "host",
						    json_object_iter_key(json_object_iter(hosts)),
						    "hosts", (json_int_t)json_object_size(hosts)));
	}
	return failures;
}

/* NULL if every rank has a file. */
static json_t *first_missing_rank(const struct sum *sum)
{
	for (json_int_t rank = 0; rank < sum->size; rank++) {
		char who[32];

		snprintf(who, sizeof(who), "rank %lld", rank);
		if (!member(sum->ranks, who))
			return json_integer(rank);
	}
	return NULL;
}

json_t *summarise(const char *folder, json_t *names, const char *step, json_t *processes)
{
	struct sum sum = { .totals = must(json_object()),
			   .timeline = must(json_object()),
			   .listed = processes,
			   .skipped = must(json_array()),
			   .hosts = must(json_object()),
			   .ranks = must(json_object()),
			   .owners = must(json_object()),
			   .originals = must(json_object()),
			   .failures = must(json_object()),
			   .step = step };
	json_t *summary, *unused;
	const char *name;

	json_object_foreach(names, name, unused)
		find_original(&sum, folder, name);
	/* --capture may have been given the same folder. */
	json_object_foreach(names, name, unused) {
		if (!comp_is_capture(name))
			read_file(&sum, folder, name);
	}
	summary = json_pack(
		"{ss si sI sI sI sI sI sI sI so so so so so*}", "format", "fi_comp report",
		"version", COMP_RECORD_VERSION, "processes", sum.processes, "unfinished",
		sum.unfinished, "hosts", (json_int_t)json_object_size(sum.hosts), "ranks", sum.size,
		"ranks_reporting", (json_int_t)json_object_size(sum.ranks), "peak_buffer_bytes",
		sum.peak_buffer, "peak_resident_bytes", sum.peak_resident, "totals", sum.totals,
		"busiest_peers", take_busiest(&sum), "skipped", sum.skipped, "failures",
		list_failures(&sum), "first_missing_rank", first_missing_rank(&sum));
	if (json_object_size(sum.timeline)) {
		json_object_set_new(summary, "slot_milliseconds",
				    json_integer(comp_timeline_fold(sum.timeline)));
		json_object_set(summary, "timeline", sum.timeline);
	}
	json_decref(sum.timeline);
	json_decref(sum.originals);
	json_decref(sum.failures);
	json_decref(sum.hosts);
	json_decref(sum.ranks);
	json_decref(sum.owners);
	return must(summary);
}
