/* SPDX-License-Identifier: BSD-2-Clause */
/* An application buffer: a few segments, each in host or device memory. */
#include "mem/buffer.h"

#include <rdma/fi_errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/hot.h"

int comp_buffer_init(struct comp_buffer *buffer, const struct iovec *iov, size_t count,
		     bool may_be_device)
{
	if (count > COMP_IOV_MAX)
		return -FI_EINVAL;
	buffer->len = 0;
	buffer->count = count;
	for (size_t i = 0; i < count; i++) {
		struct comp_segment *segment = &buffer->segments[i];

		*segment = (struct comp_segment){ .base = iov[i].iov_base, .len = iov[i].iov_len };
		if (__builtin_add_overflow(buffer->len, segment->len, &buffer->len))
			return -FI_EMSGSIZE;
		if (may_be_device && segment->len) {
			int ret = comp_device_of(segment->base, &segment->device);

			if (ret)
				return ret;
		}
	}
	return 0;
}

struct comp_segment comp_buffer_at(const struct comp_buffer *buffer, size_t offset)
{
	for (size_t i = 0; i < buffer->count; i++) {
		const struct comp_segment *segment = &buffer->segments[i];

		if (offset < segment->len)
			return (struct comp_segment){ segment->base + offset, segment->len - offset,
						      segment->device, segment->p2p };
		offset -= segment->len;
	}
	return (struct comp_segment){ 0 };
}

bool comp_buffer_is_on_host(const struct comp_buffer *buffer)
{
	for (size_t i = 0; i < buffer->count; i++) {
		if (buffer->segments[i].device)
			return false;
	}
	return true;
}

struct comp_device *comp_buffer_device(const struct comp_buffer *buffer, size_t offset, size_t len)
{
	for (size_t end = MIN(offset + len, buffer->len); offset < end;) {
		struct comp_segment piece = comp_buffer_at(buffer, offset);

		if (piece.device)
			return piece.device;
		offset += piece.len;
	}
	return NULL;
}

size_t comp_buffer_iov(const struct comp_buffer *buffer, size_t offset, size_t len,
		       struct iovec *iov)
{
	size_t count = 0;

	for (size_t end = offset + len; offset < end; offset += iov[count++].iov_len) {
		struct comp_segment piece = comp_buffer_at(buffer, offset);

		iov[count] = (struct iovec){ piece.base, MIN(piece.len, end - offset) };
	}
	return count;
}

/*
 * A NIC copies sooner than the driver does, and needs no stream that a kernel could be in. But it
 * goes through a bounce buffer, which the driver does not need for a slot.
 */
static int copy_device(const struct comp_segment *piece, char *host, bool out)
{
	bool by_nic = piece->p2p && !comp_slots_hold(piece->device, host);
	int ret = by_nic ? piece->p2p->copy(piece, host, out) : -FI_EOPNOTSUPP;

	if (!ret || piece->device == &comp_device_opaque)
		return ret;
	return out ? comp_device_read(piece->device, host, piece->base, piece->len)
		   : comp_device_write(piece->device, piece->base, host, piece->len);
}

static COMP_APART int copy_pieces(const struct comp_buffer *buffer, size_t offset, char *host,
				  size_t len, bool out)
{
	while (len) {
		struct comp_segment piece = comp_buffer_at(buffer, offset);
		size_t step = MIN(piece.len, len);
		int ret = 0;

		if (!step)
			return -FI_EINVAL;
		piece.len = step;
		if (piece.device)
			ret = copy_device(&piece, host, out);
		else
			memcpy(out ? host : piece.base, out ? piece.base : host, step);
		if (ret)
			return ret;
		host += step;
		offset += step;
		len -= step;
	}
	return 0;
}

static int copy(const struct comp_buffer *buffer, size_t offset, char *host, size_t len, bool out)
{
	const struct comp_segment *first = buffer->segments;

	if (!len || offset + len > first->len || first->device)
		return copy_pieces(buffer, offset, host, len, out);
	memcpy(out ? host : first->base + offset, out ? first->base + offset : host, len);
	return 0;
}

int comp_buffer_read(const struct comp_buffer *buffer, size_t offset, void *dst, size_t len)
{
	return copy(buffer, offset, dst, len, true);
}

int comp_buffer_write(const struct comp_buffer *buffer, size_t offset, const void *src, size_t len)
{
	return copy(buffer, offset, (char *)src, len, false);
}
