/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Device memory: recognising it, copying it, and coding chunks that live in it. Any thread may
 * call, and its current CUDA context is left as found. Errors are negative FI_E* codes.
 */
#ifndef COMP_DEVICE_H
#define COMP_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "codec/shape.h"

/* The most chunks that one launch takes. */
#define COMP_LAUNCH_MAX 16

struct comp_device;

/* Holds the memory that only a NIC may touch. It has no context, slots or kernels. */
extern struct comp_device comp_device_opaque;

/* Staging that both a device and a transport can reach. It outlives a reset of the context. */
struct comp_slot {
	struct comp_device *device;
	char *bytes;
	bool on_device; /* else it is pinned host memory */
};

enum comp_slot_use {
	COMP_SLOT_TO_SEND = 1 << 0,
	COMP_SLOT_ON_DEVICE = 1 << 1, /* only if comp_slots_memory() has some there */
};

/* One chunk on its way out of, or into, device memory. */
struct comp_job {
	/* In: the codec to try or to undo. Out of an encode: NONE if the chunk went raw. */
	enum comp_codec_id codec;
	int zstd_level; /* in to an encode; 0 for the configured one */
	void *plain;	/* device memory */
	size_t plain_len;
	/*
	 * The caller's, with room for plain_len bytes. An encode leaves the chunk there. The job
	 * may exchange it for another, or move it from the device to the host.
	 */
	struct comp_slot *slot;
	void *coded; /* in to a decode: the slot's bytes, or host memory that is used at once */
	size_t coded_len; /* out of an encode, in to a decode */
	/* In to an encode, if the buffer is described. */
	struct comp_shape shape;
	bool by_cpu; /* in: launch no kernel */
	bool held;   /* in: a kernel is to wait for comp_device_release(). Out: one does */

	/* Out. */
	bool encodes, by_kernel;
	/* Of the CPU's codec or, from launch to result, of the kernel: 0 if nobody was polling. */
	int64_t time;
	size_t batch_len; /* the plain bytes of that launch */
};

/* Whether a driver and a device are present. Creates no context. */
bool comp_device_available(void);

/* Sets the most staging memory that each device may take. Call before any other use. */
void comp_device_configure(size_t staging_bytes, int zstd_level);
void comp_device_permit_gdrcopy(bool permit);

/*
 * Sets up the calling thread's current context, if it has one, while no kernel of the application
 * is likely to be in the way. Without this, the first buffer from that context sets it up.
 * Returns the device, or NULL.
 */
struct comp_device *comp_device_prepare(void);

/* Finds the device that holds ptr: NULL for memory that the CPU should handle. */
int comp_device_of(const void *ptr, struct comp_device **device);

/* The number of the device that holds ptr, or -FI_EOPNOTSUPP if the memory may move from it. */
int comp_device_ordinal_for_p2p(const void *ptr);
/* Whether the application's kernels may be waiting for transfers while they run. */
bool comp_device_has_queue(const struct comp_device *device);

/* These return once the bytes have arrived. They run no kernel. */
int comp_device_read(struct comp_device *device, void *host, const void *src, size_t len);
int comp_device_write(struct comp_device *device, void *dst, const void *host, size_t len);

/* Contexts that are set up from now on also get slots in device memory. */
void comp_slots_want_on_device(void);
/* Makes them now, if need be and if the limit allows. That may wait for running kernels. */
bool comp_slots_make_on_device(struct comp_device *device);
/* All slots of one kind, to register them. Empty if there are none, or none yet. */
struct iovec comp_slots_memory(const struct comp_device *device, bool on_device);

/* Whether this host memory is in a slot, where the copy engine reaches it. */
static inline bool comp_slots_hold(const struct comp_device *device, const void *host)
{
	struct iovec slots = comp_slots_memory(device, false);

	return (uintptr_t)host - (uintptr_t)slots.iov_base < slots.iov_len;
}

/* use is a mask of enum comp_slot_use. NULL while there is no room. */
struct comp_slot *comp_slot_get(struct comp_device *device, size_t len, unsigned int use);
void comp_slot_put(struct comp_slot *slot);
/* Whether so many are free that a job may keep its own while it waits for a batch. */
bool comp_slots_abound(const struct comp_device *device);

/* Whether a job would get a kernel now, as far as is known. */
bool comp_device_launches(struct comp_device *device);
/*
 * Whether one of comp's kernels would beat the CPU to a chunk, with left plain bytes to decode from
 * it on. With SIZE_MAX for those, whether there is one at all.
 */
bool comp_device_decodes_sooner(struct comp_device *device, enum comp_codec_id codec, size_t len,
				size_t left);

/*
 * Start a job. The next poll of any job launches its kernel, so those started together share a
 * launch. Jobs are independent and may finish in any order. An encode's source may change
 * meanwhile: the chunk is still valid, and right wherever the source did not change.
 */
int comp_device_encode(struct comp_device *device, struct comp_job *job);
int comp_device_decode(struct comp_device *device, struct comp_job *job);
void comp_device_release(struct comp_device *device, struct comp_job *job);

/*
 * Returns -FI_EINPROGRESS, or the job's outcome once the device has let go of it for good. A job
 * that is polled ends even while the application's kernels fill the device. A damaged chunk gives
 * -FI_EINVAL. A poll never waits, and calls the driver only to start work or if some is overdue.
 */
int comp_device_poll(struct comp_device *device, struct comp_job *job);

#endif /* COMP_DEVICE_H */
