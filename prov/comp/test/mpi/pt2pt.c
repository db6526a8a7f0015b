/* SPDX-License-Identifier: BSD-2-Clause */
/* Point-to-point tests. Unless a test says otherwise, each leader sends to its partner. */
#include "tests.h"

#include <string.h>
#include <unistd.h>

enum {
	TAG = 7,
	OTHER_TAG,
	GUARD = 64,
	ROW_PAIRS = 512
};

static void send_values(int seed, int count, int tag)
{
	MPI_Send(values(seed, count), count, MPI_DOUBLE, partner, tag, WORLD);
}

static void receive_values(int seed, int count, int tag)
{
	double *data = poisoned(count * sizeof(*data));
	MPI_Status status;

	MPI_Recv(data, count, MPI_DOUBLE, partner, tag, WORLD, &status);
	CHECK(count_of(&status, MPI_DOUBLE) == count);
	CHECK(has_values(data, seed, 0, count));
}

static void transfer(int seed, int count, int tag)
{
	(leader ? send_values : receive_values)(seed, count, tag);
}

static void meet_partner(void)
{
	MPI_Sendrecv(NULL, 0, MPI_BYTE, partner, OTHER_TAG, NULL, 0, MPI_BYTE, partner, OTHER_TAG,
		     WORLD, MPI_STATUS_IGNORE);
}

/* Both ways at once, on either side of each power of two, into an unaligned buffer. */
static void test_sizes(void)
{
	const int most = 4 << 20;
	const double *mine = values(rank, most / 8 + 1), *theirs = values(partner, most / 8 + 1);
	char *in = (char *)poisoned(most + GUARD + 4) + 3;
	MPI_Status status;

	for (int power = 1; power <= most; power *= 2) {
		for (int size = power - 1; size <= power + 1; size++) {
			memset(in, POISON, size + GUARD);
			MPI_Sendrecv(mine, size, MPI_BYTE, partner, TAG, in, size + GUARD, MPI_BYTE,
				     partner, TAG, WORLD, &status);
			CHECK(count_of(&status, MPI_BYTE) == size);
			CHECK(!memcmp(in, theirs, size));
			CHECK(is_poisoned(in + size, GUARD));
		}
	}
}

/* Long enough for an adaptive sender to learn the speed of the link. */
static void test_stream(void)
{
	for (int i = 0; i < 32; i++)
		transfer(i, LARGE, TAG);
}

/* Halos of one short chunk, both ways at once. */
static void test_exchange(void)
{
	const int count = 4096;

	for (int i = 0; i < 500; i++) {
		double *data = poisoned(count * sizeof(*data));

		MPI_Sendrecv(values(i % 32 + rank, count), count, MPI_DOUBLE, partner, TAG, data,
			     count, MPI_DOUBLE, partner, TAG, WORLD, MPI_STATUS_IGNORE);
		CHECK(has_values(data, i % 32 + partner, 0, count));
	}
}

/* A synchronous send stays incomplete until its receive is posted. */
static void test_ssend(void)
{
	for (int count = 1; count <= LARGE; count += LARGE - 1) {
		MPI_Request request;
		int done;

		if (!leader) {
			meet_partner();
			meet_partner();
			receive_values(1, count, TAG);
			continue;
		}
		MPI_Issend(values(1, count), count, MPI_DOUBLE, partner, TAG, WORLD, &request);
		meet_partner();
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
		meet_partner();
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		CHECK(!done);
	}
}

/* A probe reports the length before compression, and polling it is enough to make progress. */
static void test_probe(void)
{
	for (int count = LARGE; count; count /= 16) {
		MPI_Status status;
		int found = 0;

		if (leader) {
			send_values(count % 100, count, TAG);
			continue;
		}
		while (!found)
			MPI_Iprobe(partner, MPI_ANY_TAG, WORLD, &found, &status);
		CHECK(status.MPI_TAG == TAG && status.MPI_SOURCE == partner);
		CHECK(count_of(&status, MPI_DOUBLE) == count);
		receive_values(count % 100, count, TAG);
	}
}

/* A claimed message is hidden from the receive that follows, which gets the next one. */
static void test_mprobe(void)
{
	for (int count = LARGE; count; count /= 16) {
		double *data = leader ? values(1, count) : poisoned(count * sizeof(*data));
		MPI_Request request;
		MPI_Message message;
		MPI_Status status;

		if (leader) {
			MPI_Isend(data, count, MPI_DOUBLE, partner, TAG, WORLD, &request);
			send_values(2, count, TAG);
			MPI_Wait(&request, MPI_STATUS_IGNORE);
			continue;
		}
		MPI_Mprobe(partner, TAG, WORLD, &message, &status);
		CHECK(count_of(&status, MPI_DOUBLE) == count);
		receive_values(2, count, TAG);
		MPI_Mrecv(data, count, MPI_DOUBLE, &message, &status);
		CHECK(has_values(data, 1, 0, count));
	}
}

static void test_cancel(void)
{
	double *data = poisoned(LARGE * sizeof(*data));
	MPI_Request request;
	MPI_Status status;
	int cancelled;

	MPI_Irecv(data, LARGE, MPI_DOUBLE, partner, TAG, WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	CHECK(cancelled);
	meet_partner();
	transfer(1, LARGE, TAG);
	CHECK(is_poisoned(data, LARGE * sizeof(*data)));
}

/* Whether or not the MPI withdraws the send, the receiver must agree. */
static void test_cancel_send(void)
{
	MPI_Request request;
	MPI_Status status;
	int cancelled = 0;

	if (leader) {
		MPI_Isend(values(1, LARGE), LARGE, MPI_DOUBLE, partner, TAG, WORLD, &request);
		MPI_Cancel(&request);
		meet_partner();
		MPI_Wait(&request, &status);
		MPI_Test_cancelled(&status, &cancelled);
		send_values(2, LARGE, TAG);
		MPI_Send(&cancelled, 1, MPI_INT, partner, OTHER_TAG, WORLD);
	} else {
		double *data = poisoned(LARGE * sizeof(*data));
		bool withdrawn;

		meet_partner();
		MPI_Recv(data, LARGE, MPI_DOUBLE, partner, TAG, WORLD, MPI_STATUS_IGNORE);
		withdrawn = !has_values(data, 1, 0, LARGE);
		if (withdrawn)
			CHECK(has_values(data, 2, 0, LARGE));
		else
			receive_values(2, LARGE, TAG);
		MPI_Recv(&cancelled, 1, MPI_INT, partner, OTHER_TAG, WORLD, MPI_STATUS_IGNORE);
		CHECK(withdrawn == !!cancelled);
	}
}

/* A datatype with no gaps need not start where its buffer does. */
static void test_subarray(void)
{
	for (int count = LARGE; count; count /= 16) {
		MPI_Request request;
		MPI_Datatype half;
		double *data = leader ? values(1, 2 * count) : poisoned(count * sizeof(*data));

		if (!leader) {
			MPI_Recv(data, count, MPI_DOUBLE, partner, TAG, WORLD, MPI_STATUS_IGNORE);
			CHECK(has_values(data, 1, count, count));
			continue;
		}
		MPI_Type_create_subarray(1, &(int){ 2 * count }, &count, &count, MPI_ORDER_C,
					 MPI_DOUBLE, &half);
		MPI_Type_commit(&half);
		MPI_Send_init(data, 1, half, partner, TAG, WORLD, &request);
		MPI_Start(&request);
		/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.*): it knows no MPI_Start */
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		MPI_Request_free(&request);
		MPI_Type_free(&half);
	}
}

/* Each start sends what the buffer holds by then. */
static void test_bsend_init(void)
{
	const int rounds = 3;

	for (int count = LARGE; count; count /= 16) {
		int room = rounds * (count * sizeof(double) + MPI_BSEND_OVERHEAD);
		void *data = poisoned(count * sizeof(double));
		MPI_Request request;

		if (!leader) {
			for (int i = 0; i < rounds; i++)
				receive_values(i, count, TAG);
			continue;
		}
		MPI_Buffer_attach(poisoned(room), room);
		MPI_Bsend_init(data, count, MPI_DOUBLE, partner, TAG, WORLD, &request);
		for (int i = 0; i < rounds; i++) {
			memcpy(data, values(i, count), count * sizeof(double));
			MPI_Start(&request);
			/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.*): it knows no MPI_Start */
			MPI_Wait(&request, MPI_STATUS_IGNORE);
		}
		MPI_Request_free(&request);
		MPI_Buffer_detach(&data, &room);
	}
}

static void receive_truncated(bool posted_first)
{
	const int room = 100001;
	char *data = poisoned(room + GUARD);
	MPI_Request request;
	int class;

	if (!posted_first) {
		meet_partner();
		MPI_Probe(partner, TAG, WORLD, MPI_STATUS_IGNORE);
	}
	MPI_Irecv(data, room, MPI_BYTE, partner, TAG, WORLD, &request);
	if (posted_first)
		meet_partner();
	MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &class);
	CHECK(class == MPI_ERR_TRUNCATE);
	CHECK(!memcmp(data, (char *)values(1, LARGE), room));
	CHECK(is_poisoned(data + room, GUARD));
}

/* The receiver gets the prefix and an error, and the next message is whole. */
static void test_truncate(void)
{
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	for (int posted_first = 0; posted_first < 2; posted_first++) {
		if (leader) {
			meet_partner();
			send_values(1, LARGE, TAG);
		} else {
			receive_truncated(posted_first);
		}
		transfer(2, LARGE, TAG);
	}
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static MPI_Datatype strided(int total, int block, int stride)
{
	MPI_Datatype type;

	MPI_Type_vector(total / block, block, stride, MPI_DOUBLE, &type);
	MPI_Type_commit(&type);
	return type;
}

/* The two sides cut the message differently. MPICH passes few long blocks down as iovecs. */
static void test_datatypes(void)
{
	const int total = 6 << 14;

	for (int unit = 1; unit <= total / 6; unit *= 128) {
		int block = (leader ? 2 : 3) * unit, stride = block + 1;
		int span = total / block * stride;
		double *data = leader ? values(1, span) : poisoned(span * sizeof(*data));
		MPI_Datatype type = strided(total, block, stride);

		if (leader)
			MPI_Send(data, 1, type, partner, TAG, WORLD);
		else
			MPI_Recv(data, 1, type, partner, TAG, WORLD, MPI_STATUS_IGNORE);
		MPI_Type_free(&type);
		for (int i = 0; !leader && i < total; i++)
			CHECK(data[i + i / block] == value(1, i + i / (2 * unit)));
		for (int gap = block; !leader && gap < span; gap += stride)
			CHECK(is_poisoned(&data[gap], sizeof(*data)));
	}
}

/* Open MPI loses its place in such a type if a fragment overtakes another. */
static MPI_Datatype row_of_pairs(void)
{
	MPI_Datatype pair, row;

	MPI_Type_vector(2, 1, 2, MPI_DOUBLE, &pair);
	MPI_Type_contiguous(ROW_PAIRS, pair, &row);
	MPI_Type_free(&pair);
	MPI_Type_commit(&row);
	return row;
}

static void check_and_poison_pairs(double *data, int pairs)
{
	for (int i = 0; i < 3 * pairs; i++)
		CHECK(i % 3 == 1 ? is_poisoned(&data[i], sizeof(*data)) : data[i] == value(1, i));
	memset(data, POISON, 3 * sizeof(*data) * pairs);
}

static void test_fragments(void)
{
	const int rows = 4, pairs = rows * ROW_PAIRS;
	double *data = leader ? values(1, 3 * pairs) : poisoned(3 * sizeof(*data) * pairs);
	MPI_Datatype row = row_of_pairs();

	for (int round = 0; round < 20; round++) {
		if (leader) {
			MPI_Send(data, rows, row, partner, TAG, WORLD);
			continue;
		}
		/* Every other message waits for its receive. */
		if (round % 2)
			MPI_Probe(partner, TAG, WORLD, MPI_STATUS_IGNORE);
		MPI_Recv(data, rows, row, partner, TAG, WORLD, MPI_STATUS_IGNORE);
		check_and_poison_pairs(data, pairs);
	}
	MPI_Type_free(&row);
}

/* The receiver is slow, so fragments run out of credit, and some wait for a CTS. */
static void test_backlog(void)
{
	const int rows = 4096, pairs = rows * ROW_PAIRS;
	double *data = leader ? values(1, 3 * pairs) : poisoned(3 * sizeof(*data) * pairs);
	MPI_Datatype row = row_of_pairs();
	MPI_Request request;

	if (leader) {
		MPI_Send(data, rows, row, partner, TAG, WORLD);
	} else {
		MPI_Irecv(data, rows, row, partner, TAG, WORLD, &request);
		for (int done = 0; !done; usleep(200))
			MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		check_and_poison_pairs(data, pairs);
	}
	MPI_Type_free(&row);
}

/* Everyone sends to rank 0, long and short in turn; each sender's messages keep their order. */
static void test_any_source(void)
{
	const int each = 6;
	double *data = poisoned(LARGE * sizeof(*data));
	int *seen = memset(poisoned(ranks * sizeof(*seen)), 0, ranks * sizeof(*seen));
	MPI_Status status;

	for (int i = 0; rank && i < each; i++)
		MPI_Send(values(rank + i, LARGE), i % 2 ? 5 : LARGE, MPI_DOUBLE, 0, i, WORLD);
	for (int n = 0; !rank && n < each * (ranks - 1); n++) {
		int i;

		MPI_Recv(data, LARGE, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		i = seen[status.MPI_SOURCE]++;
		CHECK(status.MPI_TAG == i);
		CHECK(count_of(&status, MPI_DOUBLE) == (i % 2 ? 5 : LARGE));
		CHECK(has_values(data, status.MPI_SOURCE + i, 0, count_of(&status, MPI_DOUBLE)));
	}
}

/* Many messages wait unmatched, and the last one sent is the first one received. */
static void test_unexpected(void)
{
	enum {
		MESSAGES = 64,
		COUNT = LARGE / 4
	};
	MPI_Request requests[MESSAGES];

	if (!leader) {
		for (int i = MESSAGES - 1; i >= 0; i--)
			receive_values(i, COUNT, i);
		return;
	}
	for (int i = 0; i < MESSAGES; i++)
		MPI_Isend(values(i, COUNT), COUNT, MPI_DOUBLE, partner, i, WORLD, &requests[i]);
	for (int i = 0; i < MESSAGES; i++)
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

const struct test pt2pt_tests[] = {
	{ "sizes", test_sizes },
	{ "stream", test_stream },
	{ "exchange", test_exchange },
	{ "ssend", test_ssend },
	{ "probe", test_probe },
	{ "mprobe", test_mprobe },
	{ "cancel", test_cancel },
	{ "cancel-send", test_cancel_send },
	{ "subarray", test_subarray },
	{ "bsend-init", test_bsend_init },
	{ "truncate", test_truncate },
	{ "datatypes", test_datatypes },
	{ "fragments", test_fragments },
	{ "backlog", test_backlog },
	{ "any-source", test_any_source },
	{ "unexpected", test_unexpected },
	{ NULL, NULL },
};
