/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a test tells the faulty provider, which has FI_EP_MSG endpoints and connects them within one
 * process, by port alone. FAULTY_NAME says whether it behaves as "tcp" or as "verbs".
 */
#ifndef FAULTY_H
#define FAULTY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Chances are out of this many. */
#define FAULTY_ALWAYS 1000

/* The plug-in exports one of these under the name "faulty". */
struct faulty {
	uint64_t random;

	/* Limits of tcp. */
	size_t window;	 /* unread bytes that a connection holds, each way */
	bool holds_back; /* short sends complete in a buffer that only their sender empties */
	/* Limits of verbs. */
	size_t max_msg_size;
	size_t queue_size;

	/* If this is set, verbs has FI_HMEM. It gives the NIC's view of device memory, or NULL. */
	void *(*device_memory)(const void *address, size_t len);
	const char *dmabuf; /* the device memory that any dmabuf stands for */
	bool lacks_cuda;    /* as a libfabric that was built without it */

	/* Chances of what any sound provider may do. */
	unsigned int refuse; /* verbs, with work outstanding, returns -FI_EAGAIN */
	unsigned int delay;  /* a transfer or an event waits for a later poll */

	/* Chances of faults. */
	unsigned int sever;    /* a transfer or a request breaks its connection */
	unsigned int damage;   /* a few bytes are changed, or the end is cut off */
	unsigned int fail_pin; /* the application's memory cannot be registered */
	unsigned int fail_device_pin;

	size_t faults;	    /* injected so far */
	size_t moves;	    /* transfers, completions and events so far */
	size_t polls;	    /* reads of a CQ so far */
	size_t device_pins; /* registrations of device memory so far */
	size_t direct;	    /* bytes read from device memory into device memory so far */
	size_t gathered;    /* bytes sent from device memory so far */
	size_t requests;    /* sends, writes and reads so far */
	size_t writes;	    /* of those */
	size_t inlined;	    /* of those */
	size_t hinted;	    /* of those, with FI_MORE */
	size_t pinned;	    /* bytes that are registered now */
	size_t objects;	    /* open now */
	size_t connections; /* ends of them that are open now */
	size_t heap;	    /* bytes that the provider itself has allocated now */
};

/* The plug-in exports this as "faulty_sever". It breaks the connections of a listener's fabric. */
typedef void faulty_sever_fn(size_t port);

/* splitmix64 */
static inline uint64_t random_next(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15ULL;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
	return z ^ z >> 31;
}

#endif /* FAULTY_H */
