/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps a bounded sample of what the process sends. The length of the run is not known, so every
 * piece is kept until the file is full, then a random half of them, and so on. Each byte that was
 * sent is thus equally likely to be there. Pieces go straight to the file, since a job that is
 * being sampled is often killed once it has run long enough.
 */
#include "pipeline/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "codec/codec.h"
#include "stats/capture_format.h"
#include "stats/file.h"

struct record {
	struct comp_capture_piece piece;
	char bytes[COMP_CHUNK_MAX];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct capture {
	enum {
		CAPTURE_UNOPENED,
		CAPTURE_OPEN,
		CAPTURE_FAILED
	} state;
	char *path;
	int fd;
	uint64_t len, limit; /* of the file */
	uint64_t messages;
	uint32_t level;
	unsigned short random[3];
	struct record *record;
} capture;

/* These two return 0 or an errno. Only a full disk cuts a write short. */
static int put(const void *bytes, size_t len, uint64_t at)
{
	ssize_t count = pwrite(capture.fd, bytes, len, (off_t)at);

	return count < 0 ? errno : (size_t)count < len ? ENOSPC : 0;
}

static int get(void *bytes, size_t len, uint64_t at)
{
	ssize_t count = pread(capture.fd, bytes, len, (off_t)at);

	return count < 0 ? errno : (size_t)count < len ? EIO : 0;
}

static int put_header(void)
{
	struct comp_capture_header header = { .version = COMP_CAPTURE_VERSION,
					      .level = capture.level };

	memcpy(header.magic, COMP_CAPTURE_MAGIC, sizeof(header.magic));
	return put(&header, sizeof(header), 0);
}

static int append_record(void)
{
	size_t len = sizeof(capture.record->piece) + capture.record->piece.len;
	int error = put(capture.record, len, capture.len);

	capture.len += len;
	return error;
}

/* In place, so that the file never passes its limit. */
static int halve(void)
{
	struct comp_capture_piece *piece = &capture.record->piece;
	uint64_t at = sizeof(struct comp_capture_header), end = capture.len;
	int error;

	capture.level++;
	capture.len = at;
	for (error = put_header(); !error && at < end; at += sizeof(*piece) + piece->len) {
		error = get(piece, sizeof(*piece), at);
		if (!error && piece->len > COMP_CHUNK_MAX)
			error = EIO;
		if (error || piece->level < capture.level)
			continue;
		error = get(capture.record->bytes, piece->len, at + sizeof(*piece));
		if (!error)
			error = append_record();
	}
	return error || !ftruncate(capture.fd, (off_t)capture.len) ? error : errno;
}

/* At random, since every nth message of a loop would be of the same kind. */
static uint32_t draw_level(void)
{
	return __builtin_clzll((uint64_t)(uint32_t)jrand48(capture.random) << 32 | 1);
}

static int offer(const struct comp_buffer *message, size_t offset)
{
	struct comp_capture_piece piece = { .message = capture.messages,
					    .size = message->len,
					    .offset = offset,
					    .len = MIN(message->len - offset, COMP_CHUNK_MAX),
					    .level = draw_level() };
	int error = 0;

	while (!error && piece.level >= capture.level &&
	       capture.len + sizeof(piece) + piece.len > capture.limit)
		error = halve();
	/* Device memory that cannot be read will fail the transfer itself. */
	if (error || piece.level < capture.level ||
	    comp_buffer_read(message, offset, capture.record->bytes, piece.len))
		return error;
	capture.record->piece = piece;
	return append_record();
}

static int open_file(void)
{
	int64_t seed = comp_now();
	struct rlimit most;

	/* To pass the user's limit on files would kill the process. */
	getrlimit(RLIMIT_FSIZE, &most);
	capture.limit = MIN(most.rlim_cur, COMP_CAPTURE_MAX);
	if (capture.limit < sizeof(struct comp_capture_header) + sizeof(struct record))
		return EFBIG;
	capture.record = malloc(sizeof(*capture.record));
	if (!capture.record)
		return ENOMEM;
	capture.fd = open(capture.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (capture.fd < 0)
		return errno;
	capture.state = CAPTURE_OPEN;
	capture.len = sizeof(struct comp_capture_header);
	memcpy(capture.random, &seed, sizeof(capture.random));
	return put_header();
}

static void close_file(void)
{
	if (capture.state == CAPTURE_OPEN)
		close(capture.fd);
	free(capture.record);
	capture.record = NULL;
}

static int keep(const struct comp_buffer *message)
{
	int error = capture.state == CAPTURE_UNOPENED ? open_file() : 0;

	for (size_t offset = 0; !error && offset < message->len; offset += COMP_CHUNK_MAX)
		error = offer(message, offset);
	capture.messages++;
	return error;
}

void comp_capture_message(const struct comp_buffer *message)
{
	int error;

	pthread_mutex_lock(&lock);
	error = capture.path && capture.state != CAPTURE_FAILED ? keep(message) : 0;
	if (error) {
		fprintf(stderr, "ofi_comp: cannot write %s (%s); the job goes on with no capture\n",
			capture.path, strerror(error));
		close_file();
		capture.state = CAPTURE_FAILED;
	}
	pthread_mutex_unlock(&lock);
}

static void lock_capture(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_capture(void)
{
	pthread_mutex_unlock(&lock);
}

/* A child that opens an endpoint gets a file of its own. */
static void start_afresh(void)
{
	close_file();
	free(capture.path);
	capture = (struct capture){ 0 };
	unlock_capture();
}

static void watch_forks(void)
{
	pthread_atfork(lock_capture, unlock_capture, start_afresh);
}

bool comp_capture_start(const char *folder)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!folder)
		return false;
	pthread_once(&once, watch_forks);
	lock_capture();
	if (!capture.path)
		capture.path = comp_process_file_name(folder, 0700, COMP_CAPTURE_SUFFIX);
	unlock_capture();
	return true;
}
