/* SPDX-License-Identifier: BSD-2-Clause */
/* Many endpoints in one rank, which stand for as many peers and all stall with it. */
#include "internal.h"

#include <sys/resource.h>

#define GREETING_TAG 0x63726f77
/* A listener, its event queue and a connection, with room to spare. */
#define DESCRIPTORS_EACH 10

struct node *node_alone(const struct node_opts *opts)
{
	struct node *node = node_new(opts, FI_EP_RDM);
	size_t len = FI_NAME_MAX;

	node_endpoint(node, NULL);
	OK(fi_getname(&node->ep->fid, node->name[job.rank], &len));
	return node;
}

fi_addr_t address_of(struct node *node, const void *name)
{
	fi_addr_t address;

	CHECK_EQ(fi_av_insert(node->av, name, 1, &address, 0, NULL), 1);
	return address;
}

void need_descriptors(size_t count)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	if (limit.rlim_max < count)
		skip_case("the limit on open files is too low");
	limit.rlim_cur = limit.rlim_max;
	OK(setrlimit(RLIMIT_NOFILE, &limit));
}

static void add_members(struct crowd *crowd, struct node *hub, size_t count)
{
	struct node_opts opts = { .parent = hub, .share_cq = true, .share_av = true };

	for (size_t i = crowd->count; i < count; i++) {
		struct node *member = node_alone(&opts);

		crowd->members[i] = member;
		member->peer[0] = member->other = hub->peer[0];
		POST(fi_trecv(member->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, GREETING_TAG, 0, crowd));
		POST(fi_tsend(member->ep, member->name[1], FI_NAME_MAX, NULL, member->other,
			      GREETING_TAG + 1 + i, crowd));
	}
}

static void greet_members(struct crowd *crowd, struct node *hub, size_t count)
{
	char name[FI_NAME_MAX];

	for (size_t i = crowd->count; i < count; i++) {
		POST(fi_trecv(hub->ep, name, sizeof(name), NULL, FI_ADDR_UNSPEC,
			      GREETING_TAG + 1 + i, 0, name));
		await_status(name, 0);
		crowd->addresses[i] = address_of(hub, name);
		POST(fi_tsend(hub->ep, NULL, 0, NULL, crowd->addresses[i], GREETING_TAG, crowd));
	}
}

void crowd_grow(struct crowd *crowd, struct node *hub, size_t count)
{
	static struct node *members[MAX_NODES];
	static fi_addr_t addresses[MAX_NODES];

	need_descriptors(DESCRIPTORS_EACH * count);
	crowd->members = members;
	crowd->addresses = addresses;
	(job.rank ? add_members : greet_members)(crowd, hub, count);
	for (size_t left = (count - crowd->count) * (job.rank ? 2 : 1); left; left--)
		await_status(crowd, 0);
	crowd->count = count;
}
