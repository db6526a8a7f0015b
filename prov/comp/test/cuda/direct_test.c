/* SPDX-License-Identifier: BSD-2-Clause */
/* GPUDirect: device memory of the stand-in, over a faulty verbs that has FI_HMEM. */
#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>

#include "../faults/trials.h"
#include "copies.h"
#include "standin/controls.h"
#include "transport/transport.h"

#define QUOTE(name) #name
#define SYMBOL(name) ((__typeof__(name) *)dlsym(driver, QUOTE(name)))
#define CUDA(name, ...) check(!SYMBOL(name)(__VA_ARGS__))

#define SMALL ((size_t)100)
#define MEDIUM ((size_t)20001)
#define CHUNKS ((size_t)300007)
#define LARGE (MIB + 4099)
#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define OPEN (-1)
#define SPOTS_MAX 8

enum memory {
	HOST,
	DEVICE,
	POOLED,
	MANAGED
};

/* A buffer of one node's, and the context of its transfers. */
struct spot {
	size_t node, len;
	enum memory memory;
	int error;
	CUdeviceptr allocation;
	char *ptr;
	struct fid_mr *mr;
	void *desc;
};

static void *driver;
static struct standin_controls *standin;
static struct spot spots[SPOTS_MAX];
static size_t spot_count;
static uint32_t ramp[2 * LARGE / sizeof(uint32_t)];

static void on_completion(size_t node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	struct spot *spot = entry->op_context;

	if (!spot)
		return;
	check(spot->error == OPEN);
	spot->error = entry->err;
}

static void free_spots(void)
{
	while (spot_count) {
		struct spot *spot = &spots[--spot_count];

		if (spot->mr)
			world_close_fid(spot->node, &spot->mr->fid);
		if (spot->memory == HOST)
			free(spot->ptr);
		else
			CUDA(cuMemFree, spot->allocation);
	}
}

static void load_driver(void)
{
	CUcontext context;

	driver = dlopen(STANDIN_PATH, RTLD_NOW);
	check(driver);
	standin = dlsym(driver, "standin");
	CUDA(cuInit, 0);
	CUDA(cuDevicePrimaryCtxRetain, &context, 0);
	CUDA(cuCtxSetCurrent, context);
	for (size_t i = 0; i < COUNT(ramp); i++)
		ramp[i] = 3 * i + below(2);
}

static void open_with(const char *codec, void (*before_enable)(size_t node))
{
	world_listener = on_completion;
	world_open((struct settings){ .codec = codec,
				      .chunk_size = "auto",
				      .max_memory = "32M",
				      .checksum = codec ? "0" : NULL,
				      .hmem = true,
				      .before_enable = before_enable });
	world_guest.close = free_spots;
	copies_watch();
	standin->bytes_copied = standin->launches = 0;
}

static void begin(const char *codec, void (*before_enable)(size_t node))
{
	if (!driver)
		load_driver();
	lower->device_memory = standin->nic_view;
	open_with(codec, before_enable);
}

static struct spot *spot_new(size_t node, enum memory memory, const void *bytes, size_t len)
{
	struct spot *spot = &spots[spot_count++];
	char *image = malloc(len + 2);

	check(spot_count <= SPOTS_MAX && image);
	*spot = (struct spot){ .node = node, .len = len, .memory = memory, .ptr = image };
	memset(image, BLANK, len + 2);
	if (bytes)
		memcpy(image + (memory != HOST), bytes, len);
	if (memory == HOST)
		return spot;
	if (memory == DEVICE)
		CUDA(cuMemAlloc, &spot->allocation, len + 2);
	else if (memory == POOLED)
		CUDA(cuMemAllocAsync, &spot->allocation, len + 2, NULL);
	else
		CUDA(cuMemAllocManaged, &spot->allocation, len + 2, CU_MEM_ATTACH_GLOBAL);
	CUDA(cuMemcpyHtoD, spot->allocation, image, len + 2);
	CUDA(cuStreamSynchronize, NULL);
	free(image);
	spot->ptr = (char *)spot->allocation + 1;
	return spot;
}

/* Device memory has a guard byte at each end. */
static bool holds(const struct spot *spot, const void *bytes)
{
	uint8_t *image;
	bool same;

	if (spot->memory == HOST)
		return !memcmp(spot->ptr, bytes, spot->len);
	image = malloc(spot->len + 2);
	check(image);
	CUDA(cuMemcpyDtoH, image, spot->allocation, spot->len + 2);
	same = image[0] == BLANK && image[spot->len + 1] == BLANK &&
	       !memcmp(image + 1, bytes, spot->len);
	free(image);
	return same;
}

static int register_as(struct spot *spot, const void *description, uint64_t flags)
{
	struct fi_mr_attr attr = { .mr_iov = description,
				   .iov_count = 1,
				   .access = ACCESS,
				   .requested_key = spot - spots,
				   .iface = spot->memory == HOST ? FI_HMEM_SYSTEM : FI_HMEM_CUDA };
	int ret = fi_mr_regattr(nodes[spot->node].domain, &attr, flags, &spot->mr);

	spot->desc = ret ? NULL : fi_mr_desc(spot->mr);
	return ret;
}

static struct spot *registered(struct spot *spot)
{
	check(!register_as(spot, &(struct iovec){ spot->ptr, spot->len }, 0));
	return spot;
}

static ssize_t post_send(struct spot *from, size_t to)
{
	from->error = OPEN;
	return fi_tsend(nodes[from->node].ep, from->ptr, from->len, from->desc, to, 0, from);
}

static ssize_t post_recv(struct spot *to)
{
	to->error = OPEN;
	return fi_trecv(nodes[to->node].ep, to->ptr, to->len, to->desc, FI_ADDR_UNSPEC, 0, 0, to);
}

static int await(const struct spot *spot)
{
	while (spot->error == OPEN) {
		for (size_t node = 0; node < NODES; node++)
			world_poll(node);
	}
	return spot->error;
}

static void carry(struct spot *from, struct spot *to, bool late)
{
	check(late || !post_recv(to));
	check(!post_send(from, to->node));
	if (late) {
		world_settle();
		check(!post_recv(to));
	}
	check(!await(from) && !await(to));
}

static void carry_ramp(enum memory from, enum memory to, size_t len)
{
	struct spot *source = spot_new(0, from, ramp, len), *target = spot_new(1, to, NULL, len);

	carry(source, target, false);
	check(holds(target, ramp));
	free_spots();
}

static void any_message_arrives(void)
{
	world_disturb();
	lower->fail_device_pin = PICK(0, 0, 300);
	begin(NULL, NULL);
	for (int i = 0; i < 6; i++) {
		size_t len =
			PICK(1, SMALL, 1000, INJECT_MAX, INJECT_MAX + 1, MEDIUM, MEDIUM, CHUNKS);
		const void *bytes = below(2) ? some_payload() : (const void *)ramp;
		struct spot *ends[2];

		for (size_t node = 0; node < 2; node++) {
			ends[node] =
				spot_new(node, PICK(HOST, DEVICE, DEVICE, DEVICE, POOLED, MANAGED),
					 node ? NULL : bytes, len);
			if (below(2))
				registered(ends[node]);
		}
		carry(ends[0], ends[1], below(2));
		check(holds(ends[1], bytes));
		free_spots();
	}
}

/* A pushed message, and one that the receiver reads. */
static void raw_data_goes_directly(void)
{
	begin("none", NULL);
	carry_ramp(DEVICE, DEVICE, INJECT_MAX + 1);
	carry_ramp(DEVICE, DEVICE, CHUNKS);
	carry_ramp(DEVICE, DEVICE, LARGE);
	check(lower->direct == INJECT_MAX + 1 + CHUNKS + LARGE);
	check(!standin->bytes_copied && !standin->launches && !copies_seen());
}

/* What verbs would put inline must not go so. */
static void small_message_leaves_directly(void)
{
	begin("auto", NULL);
	carry_ramp(DEVICE, DEVICE, SMALL);
	check(!lower->gathered);
	carry_ramp(DEVICE, DEVICE, 1000);
	carry_ramp(DEVICE, HOST, INJECT_MAX);
	check(lower->gathered == 1000 + INJECT_MAX && !standin->bytes_copied);
}

static void unexpected_message_is_not_copied(void)
{
	struct spot *source, *target;

	begin(below(2) ? "pack" : "none", NULL);
	source = spot_new(0, DEVICE, ramp, MIB / 2);
	target = spot_new(1, DEVICE, NULL, MIB / 2);
	check(!post_send(source, 1) && !await(source));
	check(!post_recv(target) && !await(target));
	check(holds(target, ramp) && !copies_seen());
}

/* The only copies clear the gates of new lanes. */
static void coded_chunks_stay_on_the_device(void)
{
	begin("pack", NULL);
	carry_ramp(DEVICE, DEVICE, LARGE);
	check(lower->direct && lower->direct < LARGE / 2);
	check(standin->launches && standin->bytes_copied < LARGE / 10 && !copies_seen());
}

static void chunk_that_does_not_shrink_stays_too(void)
{
	struct spot *source, *target;
	uint8_t noise[MEDIUM];

	for (size_t i = 0; i < MEDIUM; i++)
		noise[i] = below(256);
	begin("pack", NULL);
	source = spot_new(0, DEVICE, noise, MEDIUM);
	target = spot_new(1, DEVICE, NULL, MEDIUM);
	carry(source, target, false);
	check(holds(target, noise) && lower->direct == MEDIUM && !copies_seen());
}

/* The chunk is in device staging by the time that its launch is taken back. */
static void cpu_fetches_a_chunk_from_a_full_device(void)
{
	struct spot *source, *target;

	begin("pack", NULL);
	source = spot_new(0, HOST, ramp, CHUNKS);
	target = spot_new(1, DEVICE, NULL, CHUNKS);
	standin->paused = true;
	check(!post_recv(target) && !post_send(source, 1) && !await(source));
	world_wait(1);
	check(standin->launches && target->error == OPEN);
	standin->paused = false;
	check(!await(target) && holds(target, ramp) && standin->bytes_copied > CHUNKS);
}

static void small_message_needs_few_driver_calls(void)
{
	struct spot *source, *target;

	begin("auto", NULL);
	source = spot_new(0, DEVICE, ramp, SMALL);
	target = spot_new(1, DEVICE, NULL, SMALL);
	carry(source, target, false);
	for (size_t most = 3;; most = 0) {
		size_t calls = standin->calls, pins = lower->device_pins;

		check(!post_send(source, 1) && !await(source));
		check(standin->calls - calls <= most);
		calls = standin->calls;
		check(!post_recv(target) && !await(target));
		check(standin->calls - calls <= most);
		check(lower->device_pins - pins == (most ? 2 : 0));
		if (!most)
			break;
		registered(source);
		registered(target);
	}
	check(holds(target, ramp) && !standin->bytes_copied);
}

static void carry_through_pinned_memory(void)
{
	carry_ramp(DEVICE, DEVICE, MIB / 2);
	check(!copies_seen());
	carry_ramp(DEVICE, DEVICE, SMALL);
	check(!lower->direct && standin->bytes_copied);
}

static void failed_registration_falls_back(void)
{
	lower->fail_device_pin = FAULTY_ALWAYS;
	begin(below(2) ? "pack" : "none", NULL);
	carry_through_pinned_memory();
	/* Each of the two domains tried its staging, and no more. */
	check(lower->faults == 2);
}

static void lower_without_cuda_falls_back(void)
{
	lower->lacks_cuda = true;
	begin("none", NULL);
	carry_through_pinned_memory();
}

static void memory_that_no_nic_reaches_is_staged(void)
{
	begin("none", NULL);
	carry_ramp(POOLED, MANAGED, LARGE);
	carry_ramp(MANAGED, POOLED, SMALL);
	check(lower->direct == LARGE);
}

static int set_p2p(size_t node, int mode)
{
	return fi_setopt(&nodes[node].ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &mode,
			 sizeof(mode));
}

static void disable_p2p(size_t node)
{
	check(!set_p2p(node, FI_HMEM_P2P_DISABLED));
}

static void disabled_p2p_is_not_used(void)
{
	begin(below(2) ? "pack" : "none", disable_p2p);
	carry_through_pinned_memory();
}

static void require_p2p(size_t node)
{
	check(!set_p2p(node, FI_HMEM_P2P_REQUIRED));
}

static void required_p2p_has_no_fallback(void)
{
	begin("pack", require_p2p);
	carry_ramp(DEVICE, DEVICE, CHUNKS);
	check(lower->direct && lower->direct < CHUNKS / 2);
	check(post_send(spot_new(0, POOLED, ramp, MEDIUM), 1) == -FI_EOPNOTSUPP);
	check(post_recv(registered(spot_new(1, MANAGED, NULL, SMALL))) == -FI_EOPNOTSUPP);
}

static int forbid(size_t node)
{
	const bool permitted = false;

	return fi_setopt(&nodes[node].ep->fid, FI_OPT_ENDPOINT, COMP_OPT_CUDA_API_PERMITTED,
			 &permitted, sizeof(permitted));
}

static void forbid_cuda(size_t node)
{
	check(!forbid(node));
}

/* Writes to region, reads that back, and fetches its first word by adding 0. */
static void access_remotely(struct spot *source, struct spot *region, struct spot *back)
{
	struct fid_ep *ep = nodes[source->node].ep;
	uint64_t key = fi_mr_key(region->mr), zero = 0;

	source->error = back->error = OPEN;
	check(!fi_write(ep, source->ptr, source->len, source->desc, region->node, 0, key, source));
	check(!fi_read(ep, back->ptr, back->len, back->desc, region->node, 0, key, back));
	check(!await(source) && !await(back));
	back->error = OPEN;
	check(!fi_fetch_atomic(ep, &zero, 1, NULL, back->ptr, back->desc, region->node, 0, key,
			       FI_UINT8, FI_SUM, back));
	check(!await(back));
}

/* A host's data arrives coded, and any may arrive before its receive. */
static void forbidden_cuda_is_not_called(void)
{
	const size_t len = PICK(SMALL, MEDIUM, CHUNKS, LARGE);
	struct spot *device, *host, *targets[3], *back;
	size_t calls;

	begin("pack", forbid_cuda);
	check(!standin->bytes_allocated);
	device = spot_new(0, DEVICE, ramp, len);
	host = spot_new(0, HOST, ramp, len);
	back = spot_new(0, DEVICE, NULL, len);
	for (size_t i = 0; i < COUNT(targets); i++)
		targets[i] = spot_new(1, DEVICE, NULL, len);
	calls = standin->calls;
	carry(registered(device), registered(targets[0]), below(2));
	carry(host, registered(targets[1]), below(2));
	access_remotely(device, registered(targets[2]), registered(back));
	check(standin->calls == calls);
	for (size_t i = 0; i < COUNT(targets); i++)
		check(holds(targets[i], ramp));
	check(holds(back, ramp));
	back = spot_new(0, POOLED, NULL, len);
	check(register_as(back, &(struct iovec){ back->ptr, len }, 0) == -FI_EFAULT);
}

static void decline_all(size_t node)
{
	check(forbid(node) == -FI_EOPNOTSUPP);
	check(lower->lacks_cuda || set_p2p(node, FI_HMEM_P2P_REQUIRED) == -FI_EOPNOTSUPP);
}

static void options_are_declined_where_the_lower_cannot(void)
{
	if (!driver)
		load_driver();
	lower->lacks_cuda = below(2);
	lower->device_memory = lower->lacks_cuda ? standin->nic_view : NULL;
	open_with("none", decline_all);
	carry_through_pinned_memory();
}

/* One that is not mapped is known by its offset. */
static void dmabuf_is_registered_below(void)
{
	const size_t len = PICK(SMALL, CHUNKS);
	struct spot *source, *region, *back, *other;
	struct comp_dmabuf dmabuf = { .offset = 1, .len = len };

	begin(below(2) ? "pack" : "none", NULL);
	source = spot_new(0, DEVICE, ramp, len);
	back = spot_new(0, DEVICE, NULL, len);
	region = spot_new(1, DEVICE, NULL, len);
	other = spot_new(0, DEVICE, ramp + 1, len);
	lower->dmabuf = (const char *)region->allocation;
	dmabuf.base_addr = below(2) ? (void *)region->allocation : NULL;
	region->ptr = (char *)((uintptr_t)dmabuf.base_addr + dmabuf.offset);
	check(!register_as(region, &dmabuf, COMP_MR_DMABUF));
	access_remotely(source, region, back);
	check(holds(region, ramp) && holds(back, ramp));
	carry(other, region, below(2));
	check(holds(region, ramp + 1));
}

/* The connection of each NIC to itself breaks too. */
static void transfers_fail_with_their_connection(void)
{
	struct spot *source, *target;

	begin(below(2) ? "pack" : "none", NULL);
	carry_ramp(DEVICE, DEVICE, SMALL);
	source = spot_new(0, DEVICE, ramp, LARGE);
	target = registered(spot_new(1, DEVICE, NULL, LARGE));
	lower->delay = 900;
	check(!post_recv(target) && !post_send(source, 1));
	for (size_t polls = below(40); polls; polls--)
		world_poll(below(2));
	lower_sever(PORT_OF(0));
	lower_sever(PORT_OF(1));
	lower->delay = 0;
	await(source);
	world_wait(1);
	check(!fi_cancel(&nodes[1].ep->fid, target));
	check(await(target) || holds(target, ramp));
	world_wait(1);
	free_spots();
	for (int i = 0; i < 2; i++) {
		standin->bytes_copied = 0;
		carry_ramp(DEVICE, DEVICE, SMALL);
	}
	check(!standin->bytes_copied);
}

#define DIRECT(function, seeds) TRIAL_OVER("verbs", function, seeds)

static const struct CMUnitTest trials[] = {
	DIRECT(any_message_arrives, 12),
	DIRECT(raw_data_goes_directly, 1),
	DIRECT(small_message_leaves_directly, 1),
	DIRECT(unexpected_message_is_not_copied, 4),
	DIRECT(coded_chunks_stay_on_the_device, 1),
	DIRECT(chunk_that_does_not_shrink_stays_too, 1),
	DIRECT(cpu_fetches_a_chunk_from_a_full_device, 1),
	DIRECT(small_message_needs_few_driver_calls, 1),
	DIRECT(failed_registration_falls_back, 4),
	DIRECT(lower_without_cuda_falls_back, 1),
	DIRECT(memory_that_no_nic_reaches_is_staged, 1),
	DIRECT(disabled_p2p_is_not_used, 4),
	DIRECT(required_p2p_has_no_fallback, 1),
	DIRECT(forbidden_cuda_is_not_called, 16),
	DIRECT(options_are_declined_where_the_lower_cannot, 4),
	DIRECT(dmabuf_is_registered_below, 12),
	DIRECT(transfers_fail_with_their_connection, 8),
};

TRIALS_MAIN(trials)
