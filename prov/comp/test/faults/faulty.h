/* SPDX-License-Identifier: BSD-2-Clause */
/* What a test tells the faulty provider, which carries packets within one process. */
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

	/* Read by fi_getinfo(). */
	bool needs_registration; /* FI_MR_LOCAL */
	size_t max_msg_size;
	size_t queue_size; /* sends past this many are refused */

	/* Habits of real providers. 0 is for none. */
	size_t fetch_size; /* a larger send waits for its receiver, even a dead one, as in ofi_rxm
			    */
	size_t window;	   /* a peer with this many packets unread is refused more, as in verbs */
	bool refuses_dead; /* a send to nobody is refused for ever, as in tcp */

	/* If set, it takes the packets that are sent to nobody, but fetches none. */
	void (*sink)(const void *packet, size_t len);

	/* Chances of what any sound provider may do. */
	unsigned int refuse;  /* a post returns -FI_EAGAIN */
	unsigned int delay;   /* a transfer or a completion waits for a later poll */
	unsigned int reorder; /* a completion overtakes earlier ones */

	/* Chances of faults. */
	unsigned int fail_send; /* an error completion, whether or not the bytes arrive */
	unsigned int fail_recv; /* an error completion that the sender knows nothing of */
	unsigned int damage;	/* a few bytes are changed, or the end is cut off */

	size_t faults;	   /* injected so far */
	size_t moves;	   /* transfers and completions so far */
	size_t polls;	   /* reads of a queue so far */
	size_t objects;	   /* open now */
	size_t registered; /* bytes, now */
};

/* The plug-in exports this as "faulty_put". It makes a packet arrive at a port. */
typedef void faulty_put_fn(size_t port, const void *packet, size_t len);
/* And this as "faulty_posted". It counts a port's untagged receives. */
typedef size_t faulty_posted_fn(size_t port);

/* splitmix64 */
static inline uint64_t random_next(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15ULL;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
	return z ^ z >> 31;
}

#endif /* FAULTY_H */
