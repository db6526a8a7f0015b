/* SPDX-License-Identifier: BSD-2-Clause */
/* What tests can see and change in the stand-in driver. They find it with dlsym("standin"). */
#ifndef STANDIN_CONTROLS_H
#define STANDIN_CONTROLS_H

#include <cuda.h>
#include <stdbool.h>

enum gdr_call {
	GDR_NO_CALL,
	GDR_OPEN,
	GDR_PIN,
	GDR_MAP,
};

struct standin_controls {
	/* When set, one driver call fails with fail_result: the one after fail_after others. */
	CUresult fail_result;
	unsigned int fail_after;

	/* Nothing runs, except within a call that waits for it. */
	volatile bool paused;
	/* All streams share a hardware queue: nothing starts before all earlier work has. */
	bool one_queue;

	/* What a NIC sees of the current context's memory, if cuMemAlloc() gave it; else NULL. */
	void *(*nic_view)(const void *address, size_t len);

	/* The CUDA version that the driver claims, if not that of cuda.h. */
	int driver_version;
	/* Queries about pointers return the error of a crashed context, as any call may. */
	bool queries_see_faults;
	/* No IPC handle opens, as between devices that cannot reach each other. */
	bool no_peer_access;
	/* cuMemAlloc() fails. */
	bool device_is_full;

	/* For the stand-in of gdrcopy. */
	enum gdr_call gdr_fails;
	size_t gdr_attempts, gdr_pins, gdr_bytes;
	unsigned long long last_buffer_id;

	size_t ipc_opens, ipc_refusals;
	size_t ipc_mappings; /* that are open now */
	size_t ipc_bytes;    /* copied out of those */
	size_t calls;
	size_t launches;
	size_t bytes_copied;	/* by asynchronous copies between host and device */
	size_t bytes_allocated; /* device and pinned */
};

#endif /* STANDIN_CONTROLS_H */
