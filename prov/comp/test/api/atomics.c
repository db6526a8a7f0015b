/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics against a model written from fi_atomic(3). Rank 0 acts on rank 1's memory. */
#include "harness/harness.h"

#include <complex.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEY 9
#define CQ_DATA 0x1122334455667788
#define REGION_SIZE MIB

/* The model. Each macro holds the operations that one family of types has. */

#define APPLY(op, value) \
	case op: \
		*target = (value); \
		return true;

#define COMMON_OPS(wide) \
	APPLY(FI_SUM, (wide)old + (wide)operand) \
	APPLY(FI_PROD, (wide)old *(wide)operand) \
	APPLY(FI_LOR, old || operand) \
	APPLY(FI_LAND, old &&operand) \
	APPLY(FI_LXOR, !old != !operand) \
	APPLY(FI_ATOMIC_READ, old) \
	APPLY(FI_ATOMIC_WRITE, operand) \
	APPLY(FI_CSWAP, compare == old ? operand : old) \
	APPLY(FI_CSWAP_NE, compare != old ? operand : old)

#define REAL_OPS(wide) \
	COMMON_OPS(wide) \
	APPLY(FI_MIN, operand < old ? operand : old) \
	APPLY(FI_MAX, operand > old ? operand : old) \
	APPLY(FI_CSWAP_LE, compare <= old ? operand : old) \
	APPLY(FI_CSWAP_LT, compare < old ? operand : old) \
	APPLY(FI_CSWAP_GE, compare >= old ? operand : old) \
	APPLY(FI_CSWAP_GT, compare > old ? operand : old)

#define INTEGER_OPS(wide) \
	REAL_OPS(wide) \
	APPLY(FI_BOR, old | operand) \
	APPLY(FI_BAND, old &operand) \
	APPLY(FI_BXOR, old ^ operand) \
	APPLY(FI_MSWAP, (operand & compare) | (old & ~compare))

/* The datatype, its C type, its operations, the type to compute in, and the value of a step. */
#define DATATYPES(X) \
	X(FI_INT8, int8_t, INTEGER_OPS, uint64_t, 41) \
	X(FI_UINT8, uint8_t, INTEGER_OPS, uint64_t, 41) \
	X(FI_INT16, int16_t, INTEGER_OPS, uint64_t, 10007) \
	X(FI_UINT16, uint16_t, INTEGER_OPS, uint64_t, 10007) \
	X(FI_INT32, int32_t, INTEGER_OPS, uint64_t, 700000001) \
	X(FI_UINT32, uint32_t, INTEGER_OPS, uint64_t, 700000001) \
	X(FI_INT64, int64_t, INTEGER_OPS, uint64_t, 3000000000000000001) \
	X(FI_UINT64, uint64_t, INTEGER_OPS, uint64_t, 3000000000000000001) \
	X(FI_INT128, __int128, INTEGER_OPS, unsigned __int128, (__int128)5 << 100) \
	X(FI_UINT128, unsigned __int128, INTEGER_OPS, unsigned __int128, (__int128)5 << 100) \
	X(FI_FLOAT, float, REAL_OPS, float, 1.25) \
	X(FI_DOUBLE, double, REAL_OPS, double, 1.25) \
	X(FI_LONG_DOUBLE, long double, REAL_OPS, long double, 1.25) \
	X(FI_FLOAT_COMPLEX, float complex, COMMON_OPS, float complex, 1.5 + 2 * I) \
	X(FI_DOUBLE_COMPLEX, double complex, COMMON_OPS, double complex, 1.5 + 2 * I) \
	X(FI_LONG_DOUBLE_COMPLEX, long double complex, COMMON_OPS, long double complex, 1.5 + 2 * I)

#define DEFINE_MODEL(datatype, type, OPS, wide, step) \
	typedef type datatype##_t; \
	static void datatype##_set(void *at, int steps) \
	{ \
		*(datatype##_t *)at = (datatype##_t)(steps * (step)); \
	} \
	static bool datatype##_equal(const void *a, const void *b) \
	{ \
		return *(const datatype##_t *)a == *(const datatype##_t *)b; \
	} \
	static bool datatype##_apply(enum fi_op op, void *at, const void *a, const void *b) \
	{ \
		datatype##_t *target = at, old = *target; \
		datatype##_t operand = *(const datatype##_t *)a; \
		datatype##_t compare = *(const datatype##_t *)b; \
		switch (op) { \
			OPS(wide) \
		default: \
			return false; \
		} \
	}

DATATYPES(DEFINE_MODEL)

#define LIST_MODEL(datatype, type, OPS, wide, step) \
	{ datatype, sizeof(type), datatype##_set, datatype##_equal, datatype##_apply },

static const struct model {
	enum fi_datatype datatype;
	size_t size;
	void (*set)(void *at, int steps);
	bool (*equal)(const void *a, const void *b);
	/* False if the operation means nothing for the type. */
	bool (*apply)(enum fi_op op, void *target, const void *operand, const void *compare);
} models[] = { DATATYPES(LIST_MODEL) };

enum kind {
	PLAIN,
	FETCH,
	COMPARE
};
enum form {
	BUFFER,
	VECTOR,
	MESSAGE
};

struct request {
	enum kind kind;
	enum fi_datatype datatype;
	enum fi_op op;
	size_t size;
	size_t count;
	uint8_t *operand;
	uint8_t *compare;
	uint8_t *result;
	uint64_t offset;
	uint64_t key;
};

static void split(struct fi_ioc *ioc, uint8_t *buf, const struct request *req, size_t first)
{
	ioc[0] = (struct fi_ioc){ buf, first };
	ioc[1] = (struct fi_ioc){ buf + first * req->size, req->count - first };
}

static ssize_t submit(struct node *node, struct request *req, enum form form)
{
	struct fi_ioc operand[2], compare[2], result[2];
	size_t cut = req->count / 5;
	struct fi_rma_ioc remote[] = { { req->offset, cut, req->key },
				       { req->offset + cut * req->size, req->count - cut,
					 req->key } };
	struct fi_msg_atomic msg = { operand, NULL,	     2,	      node->other,   remote,
				     2,	      req->datatype, req->op, .context = req };
	struct fid_ep *ep = node->ep;

	split(operand, req->operand, req, req->count / 2);
	split(compare, req->compare, req, req->count / 3);
	split(result, req->result, req, req->count / 4);

#define TARGET node->other, req->offset, req->key, req->datatype, req->op, req
	switch (req->kind * 3 + form) {
	case PLAIN * 3 + BUFFER:
		return fi_atomic(ep, req->operand, req->count, NULL, TARGET);
	case PLAIN * 3 + VECTOR:
		return fi_atomicv(ep, operand, NULL, 2, TARGET);
	case PLAIN * 3 + MESSAGE:
		return fi_atomicmsg(ep, &msg, 0);
	case FETCH * 3 + BUFFER:
		return fi_fetch_atomic(ep, req->op == FI_ATOMIC_READ ? NULL : req->operand,
				       req->count, NULL, req->result, NULL, TARGET);
	case FETCH * 3 + VECTOR:
		return fi_fetch_atomicv(ep, operand, NULL, 2, result, NULL, 2, TARGET);
	case FETCH * 3 + MESSAGE:
		return fi_fetch_atomicmsg(ep, &msg, result, NULL, 2, 0);
	case COMPARE * 3 + BUFFER:
		return fi_compare_atomic(ep, req->operand, req->count, NULL, req->compare, NULL,
					 req->result, NULL, TARGET);
	case COMPARE * 3 + VECTOR:
		return fi_compare_atomicv(ep, operand, NULL, 2, compare, NULL, 2, result, NULL, 2,
					  TARGET);
	default:
		return fi_compare_atomicmsg(ep, &msg, compare, NULL, 2, result, NULL, 2, 0);
	}
#undef TARGET
}

/* The most elements that one call takes, or 0. The endpoint and the domain have to agree. */
static size_t valid_count(struct node *node, const struct request *req)
{
	static const uint64_t flags[] = { 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC };
	static int (*const valid[])(struct fid_ep *, enum fi_datatype, enum fi_op,
				    size_t *) = { fi_atomicvalid, fi_fetch_atomicvalid,
						  fi_compare_atomicvalid };
	struct fi_atomic_attr attr;
	size_t count;
	int ret = valid[req->kind](node->ep, req->datatype, req->op, &count);

	CHECK_EQ(fi_query_atomic(node->domain, req->datatype, req->op, &attr, flags[req->kind]),
		 ret);
	if (ret)
		return 0;
	CHECK_EQ(attr.count, count);
	CHECK_EQ(attr.size, req->size);
	CHECK(count);
	return count;
}

static struct node *open_with_region(void)
{
	struct node *node = NODE(.caps = ALL_CAPS);
	struct fid_mr *mr;

	if (job.rank == 1) {
		OK(fi_mr_reg(node->domain, job.shared, REGION_SIZE, REMOTE_ACCESS, 0, KEY, 0, &mr,
			     NULL));
		node_adopt(node, &mr->fid);
	}
	barrier();
	return node;
}

static struct request request_new(enum kind kind, const struct model *model, enum fi_op op)
{
	static uint8_t *buffers;

	if (!buffers)
		buffers = buf_new(3 * REGION_SIZE);
	return (struct request){ kind,
				 model->datatype,
				 op,
				 model->size,
				 1,
				 buffers,
				 buffers + REGION_SIZE,
				 buffers + 2 * REGION_SIZE,
				 0,
				 KEY };
}

/* The values run through every mix of negative, zero and positive, and of equal and not. */
static void run_against_model(struct node *node, const struct model *model, struct request *req,
			      enum form form)
{
	size_t size = model->size, len = req->count * size;

	for (size_t i = 0; i < req->count; i++) {
		model->set(job.shared + i * size, (int)(i % 4) - 1);
		model->set(req->operand + i * size, (int)(i / 4 % 4) - 1);
		model->set(req->compare + i * size, (int)(i / 16 % 4) - 1);
	}
	wipe(job.shared + len, size);
	wipe(req->result, len + size);
	POST(submit(node, req, form));
	CHECK_EQ(AWAIT(req).flags, FI_ATOMIC | (req->kind == PLAIN ? FI_WRITE : FI_READ));
	if (req->kind == PLAIN) {
		/* A plain atomic may complete before it is applied, but a fetch cannot pass it. */
		POST(fi_fetch_atomic(node->ep, NULL, 1, NULL, req->result, NULL, node->other, 0,
				     KEY, FI_UINT8, FI_ATOMIC_READ, req));
		AWAIT(req);
	}
	for (size_t i = 0, at = 0; i < req->count; i++, at += size) {
		_Alignas(16) uint8_t want[sizeof(long double complex)];

		model->set(want, (int)(i % 4) - 1);
		if (req->kind != PLAIN && !model->equal(req->result + at, want))
			die("datatype %d, op %d: result %zu is wrong", req->datatype, req->op, i);
		model->apply(req->op, want, req->operand + at, req->compare + at);
		if (!model->equal(job.shared + at, want))
			die("datatype %d, op %d: target %zu is wrong", req->datatype, req->op, i);
	}
	CHECK(untouched(job.shared + len, size) && untouched(req->result + len, size));
}

static bool is_meaningful(const struct model *model, enum kind kind, enum fi_op op)
{
	_Alignas(16) uint8_t zero[sizeof(long double complex)] = { 0 };

	if ((kind == COMPARE) != (op >= FI_CSWAP) || (kind == PLAIN && op == FI_ATOMIC_READ))
		return false;
	return model->apply(op, zero, zero, zero);
}

/* Whatever is called valid has to work at its full count, and the rest has to be refused. */
static void every_operation(void)
{
	struct node *node = open_with_region();

	for (size_t i = 0; job.rank == 0 && i < ARRAY_SIZE(models); i++) {
		for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++) {
			struct request req = request_new(job.arg, &models[i], op);
			size_t count = valid_count(node, &req);
			bool meaningful = is_meaningful(&models[i], req.kind, op);

			/* Only the wide and the complex types are optional. */
			if (count ? !meaningful : meaningful && req.datatype <= FI_DOUBLE)
				die("datatype %d, op %d has a count of %zu", req.datatype, op,
				    count);
			if (count) {
				CHECK(count * req.size < REGION_SIZE);
				req.count = count;
				run_against_model(node, &models[i], &req, (i + op) % 3);
			}
			req.count = count + 1;
			CHECK(submit(node, &req, BUFFER) < 0);
		}
	}
}

static void inject_and_remote_data(void)
{
	struct node *node = open_with_region();
	uint64_t addend = 5;
	struct fi_ioc ioc = { &addend, 1 };
	struct fi_rma_ioc remote = { 8, 1, KEY };
	struct fi_msg_atomic msg = { &ioc, NULL,      1,      node->other, &remote,
				     1,	   FI_UINT64, FI_SUM, &msg,	   CQ_DATA };
	struct completion done;

	if (job.rank == 0) {
		POST(fi_inject_atomic(node->ep, &addend, 1, node->other, 8, KEY, FI_UINT64,
				      FI_SUM));
		addend = 70;
		POST(fi_atomicmsg(node->ep, &msg, FI_INJECT | FI_REMOTE_CQ_DATA));
		addend = 900;
		AWAIT(&msg);
		return;
	}
	done = AWAIT(NULL);
	CHECK_EQ(done.flags, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	CHECK_EQ(done.data, CQ_DATA);
	CHECK_EQ(((uint64_t *)job.shared)[1], 75);
}

static void forbidden_access_fails_and_touches_nothing(void)
{
	enum {
		READ_ONLY = 1,
		WRITE_ONLY,
		UNKNOWN,
		LEN = 64
	};
	static const struct {
		enum kind kind;
		enum fi_op op;
		uint64_t offset;
		uint64_t key;
	} forbidden[] = {
		{ PLAIN, FI_SUM, 0, UNKNOWN },
		{ PLAIN, FI_SUM, 0, READ_ONLY },
		{ PLAIN, FI_SUM, LEN - 8, WRITE_ONLY },
		{ PLAIN, FI_SUM, -8, WRITE_ONLY },
		{ FETCH, FI_SUM, 0, READ_ONLY },
		{ FETCH, FI_SUM, 0, WRITE_ONLY },
		{ FETCH, FI_ATOMIC_READ, LEN, READ_ONLY },
		{ COMPARE, FI_CSWAP_NE, 0, READ_ONLY },
	};
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *read_only = region_new(node, LEN, FI_REMOTE_READ, READ_ONLY);
	uint8_t *write_only = region_new(node, LEN, FI_REMOTE_WRITE, WRITE_ONLY);
	struct request req = { .datatype = FI_UINT64,
			       .size = 8,
			       .count = 2,
			       .operand = data_new(16, 1),
			       .compare = data_new(16, 2),
			       .result = buf_new(16) };

	barrier();
	for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++) {
		req.kind = forbidden[i].kind;
		req.op = forbidden[i].op;
		req.offset = forbidden[i].offset;
		req.key = forbidden[i].key;
		POST(submit(node, &req, BUFFER));
		CHECK(await_any(&req).err);
	}
	POST(fi_fetch_atomic(node->ep, NULL, 2, NULL, req.operand, NULL, node->other, 0, READ_ONLY,
			     FI_UINT64, FI_ATOMIC_READ, &req));
	AWAIT(&req);
	barrier();
	CHECK(untouched(req.operand, 16) && untouched(req.result, 16));
	CHECK(untouched(read_only, LEN) && untouched(write_only, LEN));
}

/* Every rank, the target too, draws tickets without waiting. They must be unique and in order. */
static void tickets_are_unique(void)
{
	enum {
		EACH = 300
	};
	struct node *node = open_with_region();
	uint8_t *drawn = job.shared + REGION_SIZE;
	uint64_t one = 1, tickets[EACH];

	for (size_t i = 0; i < EACH; i++)
		POST(fi_fetch_atomic(node->ep, &one, 1, NULL, &tickets[i], NULL, node->peer[1], 0,
				     KEY, FI_UINT64, FI_SUM, &tickets[i]));
	for (size_t i = 0; i < EACH; i++) {
		AWAIT(&tickets[i]);
		CHECK(tickets[i] < (uint64_t)job.size * EACH &&
		      (!i || tickets[i] > tickets[i - 1]));
		drawn[tickets[i]] = 1;
	}
	barrier();
	CHECK(!memchr(drawn, 0, job.size * EACH));
}

static void atomic_follows_a_write(void)
{
	struct node *node = open_with_region();
	uint64_t *out = (uint64_t *)data_new(REGION_SIZE, MIXED), one = 1, old;
	const size_t last = REGION_SIZE / 8 - 1;

	if (job.rank == 1)
		return;
	post_write(node, out, REGION_SIZE, 0, KEY, 0);
	POST(fi_fetch_atomic(node->ep, &one, 1, NULL, &old, NULL, node->other, 8 * last, KEY,
			     FI_UINT64, FI_SUM, &old));
	AWAIT(&old);
	AWAIT(out);
	CHECK_EQ(old, out[last]);
	CHECK_EQ(((uint64_t *)job.shared)[last], old + 1);
}

/* fi_atomic(3) makes one actor of all instances of a domain. Here two serve the same memory. */
static void two_targets_lose_no_update(void)
{
	enum {
		ROUNDS = 100,
		WINDOW = 32,
		COUNT = 512
	};
	struct node *node = NODE(.caps = ALL_CAPS);
	uint8_t *words = job.shared + job.arg;
	uint64_t ones[COUNT], sum;
	struct fid_mr *mr;

	OK(fi_mr_reg(node->domain, words, sizeof(ones), REMOTE_ACCESS, 0, KEY, 0, &mr, NULL));
	node_adopt(node, &mr->fid);
	for (size_t i = 0; i < COUNT; i++)
		ones[i] = 1;
	barrier();
	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < WINDOW; i++)
			POST(fi_atomic(node->ep, ones, COUNT, NULL, node->other, 0, KEY, FI_UINT64,
				       FI_SUM, &ones[i]));
		for (size_t i = 0; i < WINDOW; i++)
			AWAIT(&ones[i]);
	}
	barrier();
	for (size_t i = 0; i < COUNT; i++) {
		memcpy(&sum, words + i * sizeof(sum), sizeof(sum));
		CHECK_EQ(sum, job.size * ROUNDS * WINDOW);
	}
}

/* Only the first of three elements compares equal. A store to the others would be a crash. */
static void untouched_elements_are_not_written(void)
{
	const size_t page = sysconf(_SC_PAGESIZE);
	struct node *node = open_with_region();

	if (job.rank == 1)
		OK(mprotect(job.shared + page, page, PROT_READ));
	barrier();
	for (size_t i = 0; job.rank == 0 && i < ARRAY_SIZE(models); i++) {
		struct request req = request_new(COMPARE, &models[i], FI_CSWAP);

		req.count = 3;
		req.offset = page - req.size;
		models[i].set(job.shared + req.offset, 0);
		for (size_t n = 0; n < req.count; n++) {
			models[i].set(req.operand + n * req.size, 2);
			models[i].set(req.compare + n * req.size, n > 0);
		}
		POST(submit(node, &req, BUFFER));
		AWAIT(&req);
		CHECK(models[i].equal(job.shared + req.offset, req.operand));
	}
}

static const struct test_case cases[] = {
	CASE_ARG(every_operation, PLAIN),
	CASE_ARG(every_operation, FETCH),
	CASE_ARG(every_operation, COMPARE),
	CASE_ARG(every_operation, COMPARE, .connected = true),
	CASE(inject_and_remote_data),
	CASE(forbidden_access_fails_and_touches_nothing),
	CASE(tickets_are_unique, .ranks = 3),
	CASE_ARG(two_targets_lose_no_update, 0, .seconds = 120),
	CASE_ARG(two_targets_lose_no_update, 3, .seconds = 120),
	CASE(untouched_elements_are_not_written),
	CASE(atomic_follows_a_write),
	CASE(atomic_follows_a_write, .codec = "none"),
};

TEST_MAIN(cases)
