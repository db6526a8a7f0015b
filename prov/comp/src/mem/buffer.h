/* SPDX-License-Identifier: BSD-2-Clause */
/* An application buffer: a few segments, each in host or device memory. */
#ifndef COMP_BUFFER_H
#define COMP_BUFFER_H

#include <stdbool.h>
#include <sys/uio.h>

#include "base/limits.h"
#include "mem/device.h"

struct comp_segment;

/* How a NIC reaches device memory. pipeline/p2p.c makes these. */
struct comp_p2p {
	/* Copies all of piece out to host, or in from there. */
	int (*copy)(const struct comp_segment *piece, void *host, bool out);
	struct comp_transport *network;
	struct fid_mr *mr; /* NULL if each use must register the memory */
};

struct comp_segment {
	char *base;
	size_t len;
	struct comp_device *device; /* NULL for host memory */
	const struct comp_p2p *p2p; /* NULL unless a NIC may reach it there */
};

struct comp_buffer {
	size_t len;
	size_t count;
	struct comp_segment segments[COMP_IOV_MAX];
};

/* Only if may_be_device is set does it ask where each segment lives. */
int comp_buffer_init(struct comp_buffer *buffer, const struct iovec *iov, size_t count,
		     bool may_be_device);

/* What remains of the segment that holds offset. Empty past the end. */
struct comp_segment comp_buffer_at(const struct comp_buffer *buffer, size_t offset);

bool comp_buffer_is_on_host(const struct comp_buffer *buffer);
/* The first that holds any of a range, which may pass the end. NULL if there is none. */
struct comp_device *comp_buffer_device(const struct comp_buffer *buffer, size_t offset, size_t len);
/* Describes a range within the buffer, in COMP_IOV_MAX entries at most. Returns their count. */
size_t comp_buffer_iov(const struct comp_buffer *buffer, size_t offset, size_t len,
		       struct iovec *iov);

/* The range must lie within the buffer. Only device memory can fail. */
int comp_buffer_read(const struct comp_buffer *buffer, size_t offset, void *dst, size_t len);
int comp_buffer_write(const struct comp_buffer *buffer, size_t offset, const void *src, size_t len);

#endif /* COMP_BUFFER_H */
