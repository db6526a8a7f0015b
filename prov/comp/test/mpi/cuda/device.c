/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * In place of the other tables of tests: MPI calls on the kind of CUDA memory that MEMORY names,
 * under the stand-in driver. At its end each rank prints how its driver moved bytes.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../cuda/standin/controls.h"
#include "../tests.h"

/* Doubles in two chunks, the second ragged. */
#define COUNT 40001
#define BYTES (COUNT * sizeof(double))
#define CU(call) CHECK((call) == CUDA_SUCCESS)

/* Before MPI_Init, where Open MPI decides whether it can use IPC. */
__attribute__((constructor)) static void choose_device(void)
{
	const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
	CUcontext context;

	CU(cuInit(0));
	CU(cuDevicePrimaryCtxRetain(&context, local_rank ? *local_rank % 2 : 0));
	CU(cuCtxSetCurrent(context));
}

__attribute__((destructor)) static void tell_routes(void)
{
	const struct standin_controls *standin = dlsym(dlopen(NULL, RTLD_NOW), "standin");

	printf("driver %zu by IPC, %zu by the host\n", standin->ipc_bytes, standin->bytes_copied);
}

/* Never freed, since Open MPI keeps its peers' handles open. */
static double *on_device(const double *data, size_t count)
{
	const char *kind = getenv("MEMORY");
	size_t size = count * sizeof(*data);
	CUdeviceptr address;

	CHECK(kind);
	if (!strcmp(kind, "pool"))
		CU(cuMemAllocAsync(&address, size, NULL));
	else if (!strcmp(kind, "managed"))
		CU(cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL));
	else
		CU(cuMemAlloc(&address, size));
	CU(cuMemcpyHtoD(address, data, size));
	CU(cuStreamSynchronize(NULL));
	return (double *)address;
}

static double *source(int seed, size_t count)
{
	return on_device(values(seed, count), count);
}

static double *room(size_t count)
{
	return on_device(poisoned(count * sizeof(double)), count);
}

static double *on_host(const double *data, size_t count)
{
	double *copy = poisoned(count * sizeof(*data));

	CU(cuMemcpyDtoH(copy, (CUdeviceptr)data, count * sizeof(*data)));
	return copy;
}

static void exchange(int count)
{
	double *in = room(count + 1);

	MPI_Sendrecv(source(rank, count), count, MPI_DOUBLE, partner, 0, in, count, MPI_DOUBLE,
		     partner, 0, WORLD, MPI_STATUS_IGNORE);
	in = on_host(in, count + 1);
	CHECK(has_values(in, partner, 0, count) && is_poisoned(in + count, sizeof(*in)));
}

/* Open MPI's first message to a peer on its node only starts the set-up of IPC. */
static void test_small(void)
{
	for (int count = 1; count < 400; count *= 3)
		exchange(count);
}

static void test_send(void)
{
	exchange(COUNT);
}

static void test_vector(void)
{
	double *in = room(COUNT);
	MPI_Datatype halves;

	MPI_Type_vector(2, COUNT / 2, COUNT / 2 + 1, MPI_DOUBLE, &halves);
	MPI_Type_commit(&halves);
	MPI_Sendrecv(source(rank, COUNT), 1, halves, partner, 0, in, 1, halves, partner, 0, WORLD,
		     MPI_STATUS_IGNORE);
	MPI_Type_free(&halves);
	in = on_host(in, COUNT);
	CHECK(has_values(in, partner, 0, COUNT / 2) && is_poisoned(in + COUNT / 2, sizeof(*in)));
	CHECK(has_values(in + COUNT / 2 + 1, partner, COUNT / 2 + 1, COUNT / 2));
}

static void test_bcast(void)
{
	double *data = rank ? room(COUNT) : source(0, COUNT);

	MPI_Bcast(data, COUNT, MPI_DOUBLE, 0, WORLD);
	CHECK(has_values(on_host(data, COUNT), 0, 0, COUNT));
}

static void test_alltoall(void)
{
	double *all = room(ranks * COUNT);

	MPI_Alltoall(source(rank, ranks * COUNT), COUNT, MPI_DOUBLE, all, COUNT, MPI_DOUBLE, WORLD);
	all = on_host(all, ranks * COUNT);
	for (int from = 0; from < ranks; from++)
		CHECK(has_values(all + from * COUNT, from, rank * COUNT, COUNT));
}

/* Without its CUDA component, Open MPI would add on the CPU, and fault. */
static void test_allreduce(void)
{
	double *sum = room(COUNT);

	MPI_Allreduce(source(rank, COUNT), sum, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
	sum = on_host(sum, COUNT);
	for (size_t i = 0; i < COUNT; i++) {
		for (int from = 0; from < ranks; from++)
			sum[i] -= value(from, i);
		CHECK(sum[i] == 0);
	}
}

static MPI_Win expose(double *data)
{
	MPI_Win window;

	MPI_Win_create(data, BYTES, sizeof(*data), MPI_INFO_NULL, WORLD, &window);
	MPI_Win_fence(0, window);
	return window;
}

static void finish(MPI_Win window)
{
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
}

static void test_put(void)
{
	double *data = room(COUNT);
	MPI_Win window = expose(data);

	MPI_Put(source(rank, COUNT), COUNT, MPI_DOUBLE, partner, 0, COUNT, MPI_DOUBLE, window);
	finish(window);
	CHECK(has_values(on_host(data, COUNT), partner, 0, COUNT));
}

static void test_get(void)
{
	double *data = room(COUNT);
	MPI_Win window = expose(source(rank, COUNT));

	MPI_Get(data, COUNT, MPI_DOUBLE, partner, 0, COUNT, MPI_DOUBLE, window);
	finish(window);
	CHECK(has_values(on_host(data, COUNT), partner, 0, COUNT));
}

const struct test pt2pt_tests[] = {
	{ "small", test_small },
	{ "send", test_send },
	{ "vector", test_vector },
	{ NULL, NULL },
};

const struct test coll_tests[] = {
	{ "bcast", test_bcast },
	{ "alltoall", test_alltoall },
	{ "allreduce", test_allreduce },
	{ NULL, NULL },
};

const struct test rma_tests[] = {
	{ "put", test_put },
	{ "get", test_get },
	{ NULL, NULL },
};
