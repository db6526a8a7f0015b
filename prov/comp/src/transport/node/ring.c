/* SPDX-License-Identifier: BSD-2-Clause */
/* Moving packets and bodies through the memory that two endpoints share. */
#include "transport/node/ring.h"

#include <assert.h>
#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cache_line.h"
#include "base/clock.h"
#include "base/log.h"

#define RING_SIZE COMP_KB(128)
#define PIPE_SIZE COMP_KB(128)
/* What one poll takes from a peer before the others get a turn. */
#define BATCH_PACKETS 64
#define BATCH_BYTES COMP_KB(256)

/* The reader polls len itself, so a small packet costs it one cache miss. */
struct slot {
	_Atomic uint64_t len; /* 0 until the slot is filled */
	uint64_t body_len, body_addr;
	char bytes[];
};

#define SLOT_SIZE(len) roundup(sizeof(struct slot) + (len), CACHE_LINE)

/* Positions count bytes, and never wrap. */
struct ring {
	/* The reader's. The tail passes a packet once its body has been taken too. */
	_Alignas(CACHE_LINE) _Atomic uint64_t tail, pipe_tail;
	atomic_bool cannot_attach;
	_Alignas(CACHE_LINE) atomic_bool asleep;
	/* The writer's. */
	_Alignas(CACHE_LINE) _Atomic uint64_t pipe_head;
	uint64_t token_addr, token;
	atomic_bool stopped;
	/* A slot that starts near the end runs on past it, so that every packet is in one piece. */
	_Alignas(CACHE_LINE) char slots[RING_SIZE + SLOT_SIZE(COMP_RING_PACKET_MAX)];
	char pipe[PIPE_SIZE];
};

#define MAPPING_SIZE (2 * sizeof(struct ring))

static struct slot *slot_at(struct ring *ring, uint64_t position)
{
	return (struct slot *)(ring->slots + position % RING_SIZE);
}

void comp_rings_init(struct comp_rings *rings, struct comp_conn *conn)
{
	*rings = (struct comp_rings){ .conn = conn };
	TAILQ_INIT(&rings->queued);
	TAILQ_INIT(&rings->lent);
	TAILQ_INIT(&rings->done);
	TAILQ_INIT(&rings->reads);
}

int comp_rings_create(void)
{
	struct rlimit limit;
	int fd, ret;

	/* Growing a file past the limit raises SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < MAPPING_SIZE)
		return -EFBIG;
	fd = memfd_create("ofi_comp", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!ftruncate(fd, MAPPING_SIZE))
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

int comp_rings_map(struct comp_rings *rings, int fd, bool connector, pid_t peer)
{
	struct stat file;
	struct ring *pair;

	if (fstat(fd, &file) || file.st_size != MAPPING_SIZE)
		return -EINVAL;
	pair = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (pair == MAP_FAILED)
		return -errno;
	rings->mapping = pair;
	rings->out = &pair[connector];
	rings->in = &pair[!connector];
	rings->pid = peer;
	rings->out->token = rings->token = comp_now();
	rings->out->token_addr = (uintptr_t)&rings->token;
	return 0;
}

/* The peer sets its flag and then looks at the rings, so one of us sees the other. */
static void note_news(struct comp_rings *rings)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load_explicit(&rings->out->asleep, memory_order_relaxed))
		rings->wake_peer |= atomic_exchange(&rings->out->asleep, false);
}

/* With room to clear the slot after it. */
static bool fits(struct comp_rings *rings, size_t len)
{
	uint64_t end = rings->head + SLOT_SIZE(len) + CACHE_LINE;

	if (end - rings->known_tail > RING_SIZE)
		rings->known_tail = rings->out->tail;
	return end - rings->known_tail <= RING_SIZE;
}

/* A packet behind a body that is still being piped could not be delivered without us. */
static bool may_write(struct comp_rings *rings, size_t len)
{
	return !rings->stopped && (!rings->piping || TAILQ_EMPTY(&rings->lent)) && fits(rings, len);
}

bool comp_rings_have_room(struct comp_rings *rings)
{
	return TAILQ_EMPTY(&rings->queued) && may_write(rings, COMP_HEAD_MAX);
}

static bool write_packet(struct comp_rings *rings, struct comp_tx *tx)
{
	size_t lead = comp_tx_lead(rings->conn, tx), len = tx->head_len + lead;
	struct slot *slot = slot_at(rings->out, rings->head);

	if (!may_write(rings, len))
		return false;
	rings->head += SLOT_SIZE(len);
	atomic_store_explicit(&slot_at(rings->out, rings->head)->len, 0, memory_order_relaxed);
	slot->body_len = tx->payload.iov_len - lead;
	slot->body_addr = (uintptr_t)tx->payload.iov_base;
	memcpy(slot->bytes, tx->head, tx->head_len);
	if (lead)
		memcpy(slot->bytes + tx->head_len, tx->payload.iov_base, lead);
	atomic_store_explicit(&slot->len, len, memory_order_release);
	/* The tail that shows its body taken or, when piping, the bytes that are in the pipe. */
	tx->wr.mark = rings->piping ? 0 : rings->head;
	TAILQ_REMOVE(&rings->queued, tx, entry);
	if (lead == tx->payload.iov_len)
		TAILQ_INSERT_TAIL(&rings->done, tx, entry);
	else
		TAILQ_INSERT_TAIL(&rings->lent, tx, entry);
	return true;
}

static bool fill_pipe(struct comp_rings *rings, struct comp_tx *tx)
{
	struct ring *ring = rings->out;
	uint64_t head = ring->pipe_head;
	size_t len =
		MIN(PIPE_SIZE - (head - ring->pipe_tail), PIPE_SIZE / 4 - head % (PIPE_SIZE / 4));

	len = MIN(len, tx->payload.iov_len - tx->wr.mark);
	memcpy(ring->pipe + head % PIPE_SIZE, (char *)tx->payload.iov_base + tx->wr.mark, len);
	ring->pipe_head = head + len;
	tx->wr.mark += len;
	return len;
}

static void return_first(struct comp_rings *rings)
{
	struct comp_tx *tx = TAILQ_FIRST(&rings->lent);

	TAILQ_REMOVE(&rings->lent, tx, entry);
	TAILQ_INSERT_TAIL(&rings->done, tx, entry);
}

/* The reader stays at the body that it could not attach, so the tail shows which are left. */
static bool serve_bodies(struct comp_rings *rings)
{
	bool refused = rings->out->cannot_attach, moved = false;
	uint64_t tail = rings->out->tail;
	struct comp_tx *tx;

	while (!rings->piping && (tx = TAILQ_FIRST(&rings->lent)) && tx->wr.mark <= tail)
		return_first(rings);
	if (refused && !rings->piping) {
		rings->piping = true;
		TAILQ_FOREACH(tx, &rings->lent, entry)
			tx->wr.mark = 0;
	}
	while (rings->piping && (tx = TAILQ_FIRST(&rings->lent)) && fill_pipe(rings, tx)) {
		moved = true;
		if (tx->wr.mark == tx->payload.iov_len)
			return_first(rings);
	}
	return moved;
}

static bool push(struct comp_rings *rings)
{
	bool moved = false;

	for (;;) {
		if (!TAILQ_EMPTY(&rings->lent))
			moved |= serve_bodies(rings);
		if (TAILQ_EMPTY(&rings->queued) ||
		    !write_packet(rings, TAILQ_FIRST(&rings->queued)))
			break;
		moved = true;
	}
	if (moved)
		note_news(rings);
	return moved;
}

void comp_rings_send(struct comp_rings *rings, struct comp_tx *tx)
{
	TAILQ_INSERT_TAIL(&rings->queued, tx, entry);
	if (!rings->stopped)
		push(rings);
}

void comp_rings_fetch(struct comp_rings *rings, struct comp_rx *rx)
{
	assert(!rings->body);
	rings->body = rx;
	rings->piped = 0;
}

void comp_rings_read(struct comp_rings *rings, struct comp_rx *rx)
{
	TAILQ_INSERT_TAIL(&rings->reads, rx, entry);
}

/* The kernel moves less than 2 GiB in a call, and calls that a partial success. */
static bool attach_piece(const struct comp_rings *rings, struct iovec local, uint64_t addr)
{
	while (local.iov_len) {
		uint64_t token = 0;
		size_t len = MIN(local.iov_len, COMP_MB(1024));
		struct iovec to[] = { { local.iov_base, len }, { &token, sizeof(token) } };
		struct iovec from[] = { { (void *)addr, len },
					{ (void *)rings->in->token_addr, sizeof(token) } };

		if (process_vm_readv(rings->pid, to, 2, from, 2, 0) !=
			    (ssize_t)(len + sizeof(token)) ||
		    token != rings->in->token)
			return false;
		local = (struct iovec){ (char *)local.iov_base + len, local.iov_len - len };
		addr += len;
	}
	return true;
}

static bool attach(const struct comp_rings *rings, const struct comp_rx *rx, uint64_t addr)
{
	for (size_t i = 0; i < rx->count; addr += rx->iov[i++].iov_len) {
		if (!attach_piece(rings, rx->iov[i], addr))
			return false;
	}
	return true;
}

/* What rx has no room for is dropped. */
static void scatter(const struct comp_rx *rx, size_t offset, const char *bytes, size_t len)
{
	for (size_t i = 0; i < rx->count && len; i++) {
		size_t skip = MIN(offset, rx->iov[i].iov_len);
		size_t step = MIN(rx->iov[i].iov_len - skip, len);

		if (step)
			memcpy((char *)rx->iov[i].iov_base + skip, bytes, step);
		offset -= skip;
		bytes += step;
		len -= step;
	}
}

static bool drain_pipe(struct comp_rings *rings, size_t body_len)
{
	struct ring *ring = rings->in;
	uint64_t tail = ring->pipe_tail;
	size_t len = MIN(ring->pipe_head - tail, PIPE_SIZE / 4 - tail % (PIPE_SIZE / 4));

	len = MIN(len, body_len - rings->piped);
	scatter(rings->body, rings->piped, ring->pipe + tail % PIPE_SIZE, len);
	ring->pipe_tail = tail + len;
	rings->piped += len;
	return len;
}

static void finish_body(struct comp_rings *rings, int error)
{
	struct comp_rx *rx = rings->body;

	rings->body = NULL;
	rings->conn->events->fetched(rings->conn, rx, error);
}

/* To the log, once: bodies are then copied twice. */
static void refuse_attach(struct comp_rings *rings)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (errno == EPERM || errno == ENOSYS || errno == EACCES) {
		if (!atomic_flag_test_and_set(&said))
			COMP_WARN("cross-memory attach is forbidden, so local messages are copied");
	}
	rings->in->cannot_attach = true;
}

/* Returns whether anything moved. */
static bool take_body(struct comp_rings *rings, const struct slot *slot, bool peer_gone)
{
	bool moved = false;

	if (!rings->in->cannot_attach) {
		if (attach(rings, rings->body, slot->body_addr)) {
			finish_body(rings, 0);
			return true;
		}
		refuse_attach(rings);
		moved = true;
	}
	while (drain_pipe(rings, slot->body_len))
		moved = true;
	if (rings->piped < slot->body_len && !peer_gone)
		return moved;
	finish_body(rings, rings->piped < slot->body_len ? FI_ECONNRESET : 0);
	return true;
}

static bool pull(struct comp_rings *rings, bool peer_gone)
{
	bool moved = false;

	for (size_t count = 0, bytes = 0;
	     count < BATCH_PACKETS && bytes < BATCH_BYTES && !rings->stopped; count++) {
		const struct slot *slot = slot_at(rings->in, rings->tail);
		size_t len = MIN(slot->len, COMP_RING_PACKET_MAX);

		if (!len || (rings->conn->paused && !peer_gone))
			break;
		if (!rings->body) {
			rings->conn->events->packet(rings->conn, slot->bytes, len, slot->body_len);
			moved = true;
		}
		if (rings->body && !rings->stopped)
			moved |= take_body(rings, slot, peer_gone);
		if (rings->body)
			break;
		bytes += len + slot->body_len;
		rings->tail += SLOT_SIZE(len);
		atomic_store_explicit(&rings->in->tail, rings->tail, memory_order_release);
	}
	if (moved)
		note_news(rings);
	return moved;
}

static void finish_read(struct comp_rings *rings, int error)
{
	struct comp_rx *rx = TAILQ_FIRST(&rings->reads);

	TAILQ_REMOVE(&rings->reads, rx, entry);
	if (!error && (rings->in->cannot_attach || !attach(rings, rx, rx->addr)))
		error = FI_EPERM;
	rings->conn->events->fetched(rings->conn, rx, error);
}

static void finish_first(struct comp_rings *rings, struct comp_tx_list *list, int error)
{
	struct comp_tx *tx = TAILQ_FIRST(list);

	TAILQ_REMOVE(list, tx, entry);
	rings->conn->events->sent(rings->conn, tx, error);
}

bool comp_rings_poll(struct comp_rings *rings, bool peer_gone)
{
	bool moved = pull(rings, peer_gone);

	for (; !TAILQ_EMPTY(&rings->reads) && !rings->stopped; moved = true)
		finish_read(rings, 0);
	if (!rings->stopped && (!TAILQ_EMPTY(&rings->queued) || !TAILQ_EMPTY(&rings->lent)))
		moved |= push(rings);
	for (; !TAILQ_EMPTY(&rings->done); moved = true)
		finish_first(rings, &rings->done, 0);
	return moved;
}

bool comp_rings_may_sleep(struct comp_rings *rings)
{
	rings->in->asleep = true;
	return !comp_rings_poll(rings, false);
}

void comp_rings_stop(struct comp_rings *rings)
{
	/* Bodies that were read before the token goes did arrive. */
	if (!rings->stopped && !TAILQ_EMPTY(&rings->lent))
		serve_bodies(rings);
	rings->stopped = true;
	*(volatile uint64_t *)&rings->token = 0;
	if (rings->mapping)
		rings->out->stopped = true;
}

bool comp_rings_peer_has_stopped(const struct comp_rings *rings)
{
	return rings->in->stopped;
}

void comp_rings_release(struct comp_rings *rings, int error)
{
	comp_rings_stop(rings);
	for (;;) {
		if (rings->body)
			finish_body(rings, error);
		else if (!TAILQ_EMPTY(&rings->reads))
			finish_read(rings, error);
		else if (!TAILQ_EMPTY(&rings->done))
			finish_first(rings, &rings->done, 0);
		else if (!TAILQ_EMPTY(&rings->lent))
			finish_first(rings, &rings->lent, error);
		else if (!TAILQ_EMPTY(&rings->queued))
			finish_first(rings, &rings->queued, error);
		else
			break;
	}
	if (rings->mapping)
		munmap(rings->mapping, MAPPING_SIZE);
}
