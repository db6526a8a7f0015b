/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stand-in's IPC. An allocation moves into a memfd when it is first exported, and the importer
 * maps that through /proc. A mapping therefore keeps the old bytes of a buffer that was freed.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "allocation.h"

union handle {
	CUipcMemHandle opaque;
	struct {
		pid_t pid;
		int fd;
		ino_t inode;
		uint64_t address, size;
	};
};

static void move_to_file(struct allocation *found)
{
	union handle handle = { 0 };
	struct stat file;
	int fd = memfd_create("device", MFD_CLOEXEC);

	if (fd <= 0 || write(fd, found->bytes, found->size) != (ssize_t)found->size ||
	    fstat(fd, &file))
		abort();
	need(mmap(found->bytes, found->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
		  0));
	need(mmap((void *)found->address, found->size, PROT_NONE, MAP_SHARED | MAP_FIXED, fd, 0));
	handle.pid = getpid();
	handle.fd = found->fd = fd;
	handle.inode = file.st_ino;
	handle.address = found->address;
	handle.size = found->size;
	found->handle = handle.opaque;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
	struct allocation *found;
	DRIVER_CALL(result, NEEDS_RESOURCES);

	found = allocation_at(address);
	if (result || !found || found->kind != MEMORY_DEVICE || found->opens)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	if (!found->fd)
		move_to_file(found);
	*handle = found->handle;
	return CUDA_SUCCESS;
}

/* What this context has open of the same addresses in the exporter. */
static struct allocation *overlapping(const union handle *wanted)
{
	struct allocation *found;

	LIST_FOREACH(found, &allocations, link) {
		union handle open = { found->handle };

		if (found->opens && found->context == current_context() &&
		    open.pid == wanted->pid && open.address < wanted->address + wanted->size &&
		    wanted->address < open.address + open.size)
			break;
	}
	return found;
}

static struct allocation *import(const union handle *handle)
{
	struct allocation *new = NULL;
	struct stat file;
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->pid, handle->fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	if (!fstat(fd, &file) && file.st_ino == handle->inode) {
		void *bytes =
			need(mmap(NULL, handle->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));

		new = allocation_new(device_view(bytes, handle->size), bytes, handle->size,
				     MEMORY_DEVICE);
		new->handle = handle->opaque;
		standin.ipc_opens++;
		standin.ipc_mappings++;
	}
	close(fd);
	return new;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle opaque, unsigned int flags)
{
	union handle handle = { opaque };
	struct allocation *found;
	DRIVER_CALL(result, NEEDS_RESOURCES);

	if (result || flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	if (handle.pid == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (standin.no_peer_access) {
		standin.ipc_refusals++;
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	}
	found = overlapping(&handle);
	if (found && memcmp(&found->handle, &opaque, sizeof(opaque)) != 0)
		return CUDA_ERROR_ALREADY_MAPPED;
	if (!found)
		found = import(&handle);
	if (!found)
		return CUDA_ERROR_INVALID_HANDLE;
	found->opens++;
	*address = found->address;
	return CUDA_SUCCESS;
}

/* It does not wait, so closing memory that a copy still reads is a crash. */
CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
	struct allocation *old;
	DRIVER_CALL(result, NEEDS_CONTEXT);

	old = allocation_at(address);
	if (result || !old || old->address != address || !old->opens)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	if (old->opens > 1)
		old->opens--;
	else
		allocation_free(old);
	return CUDA_SUCCESS;
}

/* Open MPI asks for these and never opens them, so there is no call to do that. */
CUresult cuIpcGetEventHandle(CUipcEventHandle *handle, CUevent event)
{
	DRIVER_CALL(result, NEEDS_CONTEXT);

	*handle = (CUipcEventHandle){ 0 };
	return result;
}
