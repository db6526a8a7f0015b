/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for libgdrapi.so.2, beside the driver's. A mapping is only a range of addresses, which
 * the copies translate. One that reaches memory allocated after the pin ends the process.
 */
#include <errno.h>
#include <error.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "driver.h"

#define GPU_PAGE ((size_t)1 << 16)
#define EXPORTED __attribute__((visibility("default")))

struct pin {
	unsigned long address;
	size_t size;
	unsigned long long newest_id;
	char *host;
};

struct handle {
	struct pin *pin;
};

EXPORTED void *gdr_open(void)
{
	return standin.gdr_fails == GDR_OPEN ? NULL : &standin;
}

EXPORTED int gdr_pin_buffer(void *gdr, unsigned long address, size_t size, uint64_t token,
			    uint32_t space, struct handle *handle)
{
	standin.gdr_attempts++;
	handle->pin = standin.gdr_fails == GDR_PIN ? NULL : malloc(sizeof(*handle->pin));
	if (!handle->pin)
		return ENOMEM;
	*handle->pin = (struct pin){ address, size, standin.last_buffer_id, NULL };
	standin.gdr_pins++;
	return 0;
}

EXPORTED int gdr_unpin_buffer(void *gdr, struct handle handle)
{
	if (handle.pin->host)
		error(EXIT_FAILURE, 0, "gdrcopy stand-in: a buffer was unpinned while mapped");
	free(handle.pin);
	standin.gdr_pins--;
	return 0;
}

EXPORTED int gdr_map(void *gdr, struct handle handle, void **host, size_t size)
{
	if (handle.pin->address % GPU_PAGE || size > handle.pin->size ||
	    standin.gdr_fails == GDR_MAP)
		return EINVAL;
	*host = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (*host == MAP_FAILED)
		return ENOMEM;
	handle.pin->host = *host;
	return 0;
}

EXPORTED int gdr_unmap(void *gdr, struct handle handle, void *host, size_t size)
{
	handle.pin->host = NULL;
	return munmap(host, size) ? errno : 0;
}

static void *translate(const struct pin *pin, const char *mapped, size_t len)
{
	size_t offset = mapped - pin->host;
	unsigned long long id;
	void *bytes = standin_peek(pin->address + offset, len, &id);

	if (offset > pin->size || len > pin->size - offset || !bytes || id > pin->newest_id)
		error(EXIT_FAILURE, 0, "gdrcopy stand-in: a copy is not within what was pinned");
	standin.gdr_bytes += len;
	return bytes;
}

EXPORTED int gdr_copy_to_mapping(struct handle handle, void *mapped, const void *host, size_t len)
{
	memcpy(translate(handle.pin, mapped, len), host, len);
	return 0;
}

EXPORTED int gdr_copy_from_mapping(struct handle handle, void *host, const void *mapped, size_t len)
{
	memcpy(host, translate(handle.pin, mapped, len), len);
	return 0;
}
