/* SPDX-License-Identifier: BSD-2-Clause */
/* The test's own end of connections to comp: a plain user of the faulty provider. */
#include "puppet.h"

#include <rdma/fi_cm.h>
#include <rdma/providers/fi_prov.h>
#include <string.h>

#include "peer/wire.h"

#define CM_DATA_MAX 64
#define FIRST_PORT 2000

struct __attribute__((packed)) greeting {
	uint32_t prefix;
	struct comp_hello hello;
};

struct puppet puppet;
struct link links[LINKS_MAX];
size_t link_count;

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_pep *pep;
static struct fid_eq *eq;
static struct fid_cq *cq;
static bool sending;

static struct greeting usual_greeting(void)
{
	return (struct greeting){ .prefix = 1,
				  .hello = { .magic = COMP_WIRE_MAGIC,
					     .version = COMP_WIRE_VERSION,
					     .credit = 4 * MIB,
					     .port = FIRST_PORT + link_count,
					     .id = link_count } };
}

static void post_buffer(struct link *link)
{
	if (!puppet.deaf)
		fi_recv(link->ep, link->buffer, LINK_BUFFER, NULL, 0, link);
}

static struct link *link_new(struct fi_info *request)
{
	struct link *link = &links[link_count++];

	check(link_count <= LINKS_MAX);
	link->ended = false;
	check(!fi_endpoint(domain, request, &link->ep, link));
	check(!fi_ep_bind(link->ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	check(!fi_ep_bind(link->ep, &eq->fid, 0));
	post_buffer(link);
	return link;
}

static void greet(struct link *link, const uint8_t *data, size_t len)
{
	if (link && len >= CM_PREFIX)
		memcpy(&link->prefix, data, CM_PREFIX);
	if (len && puppet.greeted)
		puppet.greeted(link, data, len);
}

/* Returns NULL if it is rejected. */
static struct link *answer(struct fi_info *request)
{
	struct link *link = puppet.rejects ? NULL : link_new(request);
	struct greeting usual = usual_greeting();
	const void *data = puppet.answer ? puppet.answer : &usual;
	size_t len = puppet.answer ? puppet.answer_len : sizeof(usual);

	check(!(link ? fi_accept(link->ep, data, len)
		     : fi_reject(pep, request->handle, data, len)));
	fi_freeinfo(request);
	return link;
}

static bool take_event(void)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t room[sizeof(struct fi_eq_cm_entry) + CM_DATA_MAX];
	} buf;
	struct fi_eq_err_entry failure = { .err_data = buf.room, .err_data_size = CM_DATA_MAX };
	uint32_t type;
	ssize_t len = fi_eq_read(eq, &type, &buf, sizeof(buf), 0);
	struct link *link;

	if (len == -FI_EAGAIN)
		return false;
	if (len == -FI_EAVAIL) {
		check(fi_eq_readerr(eq, &failure, 0) > 0);
		link = failure.fid->context;
		link->ended = true;
		greet(link, buf.room, failure.err_data_size);
		return true;
	}
	link = type == FI_CONNREQ ? answer(buf.entry.info) : buf.entry.fid->context;
	if (type == FI_SHUTDOWN && link)
		link->ended = true;
	greet(link, buf.room + sizeof(buf.entry), len - sizeof(buf.entry));
	return true;
}

static bool take_completion(void)
{
	struct fi_cq_err_entry failure = { 0 };
	struct fi_cq_msg_entry entry;
	ssize_t ret = fi_cq_read(cq, &entry, 1);
	struct link *link;

	if (ret == -FI_EAGAIN)
		return false;
	if (ret == -FI_EAVAIL)
		check(fi_cq_readerr(cq, &failure, 0) == 1);
	link = ret == 1 ? entry.op_context : failure.op_context;
	if (!link) {
		sending = false;
	} else if (ret == 1) {
		if (puppet.heard)
			puppet.heard(link, link->buffer, entry.len);
		post_buffer(link);
	}
	return true;
}

static void puppet_poll(void)
{
	while (take_event() || take_completion())
		;
}

static void puppet_close(void)
{
	for (size_t i = 0; i < link_count; i++)
		check(!fi_close(&links[i].ep->fid));
	check(!fi_close(&pep->fid) && !fi_close(&cq->fid) && !fi_close(&eq->fid));
	check(!fi_close(&domain->fid) && !fi_close(&fabric->fid));
}

void puppet_open(struct puppet model)
{
	struct sockaddr_in name = world_address(model.port, 0);

	puppet = model;
	link_count = 0;
	check(!lower_provider->fabric(NULL, &fabric, NULL));
	check(!fi_domain(fabric, NULL, &domain, NULL));
	check(!fi_eq_open(fabric, NULL, &eq, NULL) && !fi_cq_open(domain, NULL, &cq, NULL));
	check(!fi_passive_ep(fabric, &(struct fi_info){ .src_addr = &name }, &pep, NULL));
	check(!fi_pep_bind(pep, &eq->fid, 0) && !fi_listen(pep));
	world_guest = (struct guest){ puppet_poll, puppet_close };
}

fi_addr_t puppet_alias(size_t host)
{
	struct sockaddr_in name = world_address(puppet.port, host);
	fi_addr_t addr;

	check(fi_av_insert(nodes[0].av, &name, 1, &addr, 0, NULL) == 1);
	return addr;
}

struct link *puppet_connect(const void *data, size_t len)
{
	struct sockaddr_in name = world_address(PORT_OF(0), 0);
	struct link *link = link_new(NULL);
	struct greeting usual = usual_greeting();

	check(!fi_connect(link->ep, &name, data ? data : &usual, data ? len : sizeof(usual)));
	world_settle();
	return link;
}

void puppet_send(struct link *link, const void *message, size_t len)
{
	sending = !link->ended && !fi_send(link->ep, message, len, NULL, 0, NULL);
	for (puppet_poll(); sending; puppet_poll())
		world_poll(0);
}

void puppet_send_packet(struct link *link, const void *packet, size_t len)
{
	static uint8_t message[LINK_BUFFER];

	check(PACKET_PREFIX + len <= sizeof(message));
	if (over_verbs)
		memcpy(message, &link->prefix, sizeof(link->prefix));
	memcpy(message + PACKET_PREFIX, packet, len);
	puppet_send(link, message, PACKET_PREFIX + len);
}
